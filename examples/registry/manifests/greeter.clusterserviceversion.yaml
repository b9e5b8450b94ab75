apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: greeter.v1.0.0
  annotations:
    capabilities: Basic Install
spec:
  displayName: Greeter
  description: Watches Greetings and logs their messages.
  version: 1.0.0
  installModes:
    - {type: AllNamespaces, supported: true}
    - {type: OwnNamespace, supported: true}
    - {type: SingleNamespace, supported: true}
    - {type: MultiNamespace, supported: false}
  customresourcedefinitions:
    owned:
      - {name: greetings.greeter.example.com, version: v1, kind: Greeting}
  install:
    strategy: deployment
    spec:
      permissions:
        - serviceAccountName: greeter
          rules:
            - apiGroups: [greeter.example.com]
              resources: [greetings]
              verbs: [get, list, watch]
      deployments:
        - name: greeter
          spec:
            selector:
              matchLabels: {app.kubernetes.io/name: greeter}
            template:
              metadata:
                labels: {app.kubernetes.io/name: greeter}
              spec:
                serviceAccountName: greeter
                containers:
                  - name: greeter
                    image: alpine/k8s:1.34.1
                    command: [sh, -c]
                    args:
                      - |
                        scope=${WATCH_NAMESPACE:+--namespace=$WATCH_NAMESPACE}
                        exec kubectl get greetings --watch "${scope:---all-namespaces}" \
                          --output=custom-columns=NAME:.metadata.name,MESSAGE:.spec.message
                    env:
                      - name: WATCH_NAMESPACE
                        valueFrom:
                          fieldRef:
                            fieldPath: metadata.annotations['olm.targetNamespaces']
