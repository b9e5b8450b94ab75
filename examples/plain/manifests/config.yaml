apiVersion: v1
kind: ConfigMap
metadata:
  name: shop-pages
data:
  index.html: |
    <!doctype html>
    <title>Shop</title>
    <p>Installed by kitbag.</p>
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop-server
data:
  default.conf: |
    server {
      listen 8080;
      root /srv/pages;
    }
