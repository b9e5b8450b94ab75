apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
  labels: &labels
    app.kubernetes.io/name: shop
spec:
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
    spec:
      serviceAccountName: shop
      containers:
        - name: web
          image: nginxinc/nginx-unprivileged:1.27-alpine
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /, port: http}
          resources:
            requests: {cpu: 10m, memory: 16Mi}
          volumeMounts:
            - {name: pages, mountPath: /srv/pages}
            - {name: server, mountPath: /etc/nginx/conf.d}
      volumes:
        - name: pages
          configMap: {name: shop-pages, defaultMode: 0644}
        - name: server
          configMap: {name: shop-server}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: shop
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: shop}
  maxReplicas: 3
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: shop
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: shop
