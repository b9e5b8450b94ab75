apiVersion: v2
name: migration
description: A hook that reports to the test, and runs for as long as the test wants
version: 1.0.0
