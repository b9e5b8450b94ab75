replicas: 1
image: nginxinc/nginx-unprivileged
# A template, so it can name the release.
greeting: Hello from {{ .Release.Name }}
# Left empty, one is made at the first install and kept over upgrades.
password: ""
resources:
  requests: {cpu: 10m, memory: 16Mi}
