# kube-controller-manager makes a folder in the node's /tmp for each claim, and deletes it with the claim.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: folders
  annotations:
    storageclass.kubernetes.io/is-default-class: "true"
provisioner: kubernetes.io/host-path
reclaimPolicy: Delete
