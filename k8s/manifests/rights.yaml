account:
  apiVersion: v1
  kind: ServiceAccount
  metadata:
    name: ${cluster}
    annotations: ${account_annotations}
  automountServiceAccountToken: false

role:
  apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata:
    name: ${cluster}
  rules:
    - apiGroups: [apps]
      resources: [deployments]
      resourceNames: ${deployments}
      verbs: [get, patch]
    # The head marks the claim once it has had a script.
    - apiGroups: [""]
      resources: [persistentvolumeclaims]
      resourceNames: ${claims}
      verbs: [patch]

binding:
  apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    name: ${cluster}
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: Role
    name: ${cluster}
  subjects:
    - kind: ServiceAccount
      name: ${account}
      namespace: ${namespace}
