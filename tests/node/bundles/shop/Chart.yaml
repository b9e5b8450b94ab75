apiVersion: v2
name: shop
description: A database that keeps a journal on a claim, and a web server that needs the database's schema
version: 1.0.0
