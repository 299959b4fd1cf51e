{{- define "commonLabels" -}}
{{ $chart := print .Chart.Name "-" .Chart.Version -}}
app: {{ .Chart.Name }}, release: {{ .Release.Name }}, chart: {{ $chart }}, helm.sh/chart: {{ $chart }},
{{- "" }} app.kubernetes.io/name: {{ .Chart.Name }}, app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{/* The rest take a list: the root, then a component. */}}
{{- define "selector" -}}
app: {{ (first .).Chart.Name }}, release: {{ (first .).Release.Name }}, component: {{ last . }}
{{- end }}

{{- define "podLabels" -}}
{{ include "selector" . }}, app.kubernetes.io/component: {{ last . }},
{{- "" }} app.kubernetes.io/name: {{ (first .).Chart.Name }}, app.kubernetes.io/instance: {{ (first .).Release.Name }}
{{- end }}

{{- define "labels" -}}
{ {{ include "commonLabels" (first .) }}, component: {{ last . }}, app.kubernetes.io/component: {{ last . }},
{{- "" }} heritage: Helm, app.kubernetes.io/managed-by: Helm}
{{- end }}
