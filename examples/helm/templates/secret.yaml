{{- $stored := lookup "v1" "Secret" .Release.Namespace .Release.Name | dig "data" "password" "" | b64dec }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "greeter.labels" . | nindent 4 }}
data:
  password: {{ coalesce .Values.password $stored (randAlphaNum 24) | b64enc | quote }}
