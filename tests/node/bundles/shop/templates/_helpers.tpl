{{/* What every container has: the scripts, and the password. */}}
{{- define "shop.container" -}}
image: localhost:5000/toolbox:1
envFrom:
  - secretRef: {name: db}
  - configMapRef: {name: scripts}
{{- end }}

{{/* A Job that writes its name and the chart's edition into the journal. */}}
{{- define "shop.hook" -}}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .name }}
  annotations:
    helm.sh/hook: {{ .event }}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 1
      containers:
        - name: hook
          {{- include "shop.container" . | nindent 10 }}
          command: [sh, -c, 'until sh -c "$QUERY" query "{{ .name }} {{ .edition }}"; do sleep 1; done']
{{- end }}
