apiVersion: v1
kind: ConfigMap
metadata:
  name: applied
data:
  step: {{ .Values.step }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 1
      containers:
        - name: migrate
          image: {{ .Values.image }}
          command: [sh, -ec]
          args:
            - |
              report() { echo "$1 {{ .Values.step }}" | socat -t 3600 - TCP4:{{ .Values.recorder }}; }
              report begin
              report end
