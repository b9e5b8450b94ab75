apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: gate.v1.0.0
spec:
  description: Admits a Ticket only if it is paid.
  version: 1.0.0
  installModes:
    - {type: AllNamespaces, supported: true}
  customresourcedefinitions:
    owned:
      - {name: tickets.gate.example.com, version: v1, kind: Ticket}
  webhookdefinitions:
    - type: ValidatingAdmissionWebhook
      generateName: tickets.gate.example.com
      deploymentName: gate
      containerPort: 443
      targetPort: 9443
      webhookPath: /validate
      admissionReviewVersions: [v1]
      failurePolicy: Fail
      sideEffects: None
      rules:
        - {apiGroups: [gate.example.com], apiVersions: [v1], resources: [tickets], operations: [CREATE]}
  install:
    strategy: deployment
    spec:
      deployments:
        - name: gate
          spec:
            selector:
              matchLabels: {app: gate}
            template:
              metadata:
                labels: {app: gate}
              spec:
                terminationGracePeriodSeconds: 1
                containers:
                  - name: gate
                    image: localhost:5000/toolbox:1
                    command: [sh, -ec]
                    # The certificate is where OLM would put it. The bundle mounts nothing itself.
                    args:
                      - |
                        echo "$REVIEW" >/review
                        cd /tmp/k8s-webhook-server/serving-certs
                        exec socat OPENSSL-LISTEN:9443,fork,reuseaddr,cert=tls.crt,key=tls.key,verify=0 EXEC:'sh /review'
                    readinessProbe: {tcpSocket: {port: 9443}, periodSeconds: 1}
                    env:
                      - name: GATE
                        value: north
                      # Answers one AdmissionReview, which the API server sends as one line after the headers.
                      - name: REVIEW
                        value: |
                          while read -r review; do
                            case $review in '{'*) break ;; esac
                          done
                          uid=`echo "$review" | grep -o '"uid":"[^"]*"' | head -n 1`
                          case $review in
                            *'"paid":true'*) verdict='"allowed":true' ;;
                            *) verdict='"allowed":false,"status":{"message":"pay at the '$GATE' gate"}' ;;
                          esac
                          body='{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{'$uid,$verdict'}}'
                          printf 'HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close\r\n'
                          printf 'Content-Length: %s\r\n\r\n%s' ${#body} "$body"
