{{- $existing := lookup "v1" "Secret" .Release.Namespace "db" }}
apiVersion: v1
kind: Secret
metadata:
  name: db
data:
  PASSWORD: {{ if $existing }}{{ $existing.data.PASSWORD }}{{ else }}{{ randAlphaNum 24 | b64enc }}{{ end }}
---
apiVersion: v1
kind: Service
metadata:
  name: db
spec:
  selector: {app: db}
  ports: [{port: 5432}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
spec:
  serviceName: db
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: db
          {{- include "shop.container" . | nindent 10 }}
          command: [sh, -ec]
          # Like a real database, it takes the password from the Secret only while its volume is empty.
          args:
            - |
              [ -e /data/password ] || echo "$PASSWORD" >/data/password
              touch /data/journal
              echo "$ANSWER" >/answer
              exec socat -t 30 TCP4-LISTEN:5432,fork,reuseaddr EXEC:'sh /answer'
          readinessProbe: {tcpSocket: {port: 5432}, periodSeconds: 1}
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 1Mi}}
