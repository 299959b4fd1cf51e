namespace:
  apiVersion: v1
  kind: Namespace
  metadata:
    name: ${namespace}
    labels:
      pod-security.kubernetes.io/enforce: ${level}

quota:
  apiVersion: v1
  kind: ResourceQuota
  metadata:
    name: ${cluster}
  spec:
    hard:
      requests.nvidia.com/gpu: ${max_gpus}
