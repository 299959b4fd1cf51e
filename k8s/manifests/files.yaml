boot:
  apiVersion: v1
  kind: ConfigMap
  metadata:
    name: ${cluster}
  binaryData:
    agent.zip: ${agent}
    pod.zip: ${program}
