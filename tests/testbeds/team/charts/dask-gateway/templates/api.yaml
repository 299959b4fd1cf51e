{{- $gateway := .Values.gateway }}
{{- $name := print "api-" (include "instance" .) }}
{{- $metadata := include "metadata" (list . "api") }}
{{- $token := $gateway.auth.jupyterhub.apiToken }}
{{- $public := pick $gateway "auth" "backend" | deepCopy }}
{{- $_ := unset $public.auth.jupyterhub "apiToken" }}
{{- $settings := dict "gateway" $public "instance" (include "instance" .) "apiUrl" (include "apiUrl" .) | toJson }}
{{- $code := .Files.Get "files/api.py" }}
{{- range kindIs "string" $gateway.extraConfig | ternary (list $gateway.extraConfig) $gateway.extraConfig }}
{{- $code = print $code "\n" . }}
{{- end }}
{{- $env := $gateway.env }}
{{- if eq $gateway.auth.type "jupyterhub" }}
{{- $source := dict "name" $gateway.auth.jupyterhub.apiTokenFromSecretName "key" $gateway.auth.jupyterhub.apiTokenFromSecretKey }}
{{- if $token }}
{{- $source = dict "name" $name "key" "jupyterhub-api-token" }}
apiVersion: v1
kind: Secret
metadata: {{ $metadata }}
data: {jupyterhub-api-token: {{ b64enc $token | quote }}}
{{- end }}
{{- $env = append $env (dict "name" "JUPYTERHUB_API_TOKEN" "valueFrom" (dict "secretKeyRef" $source)) }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{ $metadata }}
data: {{ dict "dask_gateway_config.py" $code "settings.json" $settings | toJson }}
---
apiVersion: v1
kind: Service
metadata: {{ $metadata }}
spec:
  selector: { {{ include "selector" (list . "gateway") }} }
  ports: [{port: 8000}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {{ $metadata }}
spec:
  selector: {matchLabels: { {{ include "selector" (list . "gateway") }} }}
  template:
    metadata:
      labels: { {{ include "labels" (list . "gateway") }}, hub.jupyter.org/network-access-hub: "true"}
      {{- $checksum := print $code $settings $token $gateway.prefix | sha256sum }}
      annotations: {{ merge (dict "checksum/configmap" $checksum) $gateway.annotations | toJson }}
    spec:
      serviceAccountName: {{ $name }}
      volumes: [{name: configmap, configMap: {name: {{ $name }}}}]
      containers:
        - name: gateway
          image: ghcr.io/dask/dask-gateway-server:{{ .Chart.AppVersion }}
          args: [dask-gateway-server, --config, /etc/dask-gateway/dask_gateway_config.py]
          env: {{ toJson $env }}
          ports: [{name: api, containerPort: 8000}]
          volumeMounts: [{name: configmap, mountPath: /etc/dask-gateway}]
          readinessProbe: {httpGet: {path: /api/health, port: api}, periodSeconds: 1, failureThreshold: 30}
