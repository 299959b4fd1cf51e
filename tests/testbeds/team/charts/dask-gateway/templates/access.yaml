{{- define "rules" }}
api:
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
  - {apiGroups: [gateway.dask.org], resources: [daskclusters], verbs: ["*"]}
controller:
  - {apiGroups: [""], resources: [endpoints, pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods, secrets, services], verbs: [create, delete]}
  - {apiGroups: [gateway.dask.org], resources: [daskclusters, daskclusters/status], verbs: ["*"]}
  - {apiGroups: [traefik.io], resources: [ingressroutes, ingressroutetcps], verbs: [create, delete, get]}
traefik:
  - {apiGroups: [""], resources: [nodes, secrets, services], verbs: [get, list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [extensions, networking.k8s.io], resources: [ingressclasses], verbs: [get, list, watch]}
  - apiGroups: [traefik.io]
    resources: [ingressroutes, ingressroutetcps, ingressrouteudps, middlewares, middlewaretcps,
                serverstransports, serverstransporttcps, tlsoptions, tlsstores, traefikservices]
    verbs: [get, list, watch]
{{- end }}
{{- range $part, $rules := include "rules" . | fromYaml }}
{{- $name := print $part "-" (include "instance" $) }}
{{- /* Traefik's have no labels in the published chart. */}}
{{- $metadata := eq $part "traefik" | ternary (dict "name" $name | toJson) (include "metadata" (list $ $part)) }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{ $metadata }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{ $metadata }}
rules: {{ toJson $rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{ $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}}]
{{- end }}
