apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector: {app: web}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: web
          {{- include "shop.container" . | nindent 10 }}
          command: [sh, -ec]
          # It does not listen, and so is not ready, until the post-install Job has run.
          args:
            - |
              until sh -c "$QUERY" | grep '^schema '; do sleep 1; done
              mkdir /site
              echo "{{ .Values.edition }} edition" >/site/index.html
              exec httpd -f -p 8080 -h /site
          readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}
