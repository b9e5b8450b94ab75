apiVersion: v1
kind: Config
current-context: node
contexts:
  - {name: node, context: {cluster: node, user: admin}}
clusters:
  - {name: node, cluster: {server: "https://10.200.0.1:6443", certificate-authority: apiserver.crt}}
users:
  - {name: admin, user: {token: admin}}
