apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "greeter.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "greeter.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "greeter.labels" . | nindent 8 }}
      annotations:
        checksum/page: {{ include (print .Template.BasePath "/configmap.yaml") . | sha256sum | quote }}
    spec:
      containers:
        - name: web
          image: {{ .Values.image }}:{{ .Chart.AppVersion }}
          ports:
            - {name: http, containerPort: 8080}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: page, mountPath: /usr/share/nginx/html}
      volumes:
        - name: page
          configMap: {name: {{ .Release.Name }}}
