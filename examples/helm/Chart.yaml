apiVersion: v2
name: greeter
description: A web server that serves one page
version: 1.0.0
appVersion: "1.29"
