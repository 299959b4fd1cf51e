{{- define "instance" -}}
{{ .Release.Name }}{{ if not (contains .Chart.Name .Release.Name) }}-{{ .Chart.Name }}{{ end }}
{{- end }}

{{- define "apiUrl" -}}
http://api-{{ include "instance" . }}.{{ .Release.Namespace }}:8000/api
{{- end }}

{{/* The rest take a list: the root, then a component or the start of a name. */}}
{{- define "selector" -}}
{{ $ := first . -}}
app.kubernetes.io/name: {{ $.Chart.Name }}, app.kubernetes.io/instance: {{ $.Release.Name }}
{{- range rest . }}, app.kubernetes.io/component: {{ . }}{{ end }}
{{- end }}

{{- define "labels" -}}
{{ $ := first . -}}
{{ include "selector" . }}, gateway.dask.org/instance: {{ include "instance" $ }},
{{- "" }} helm.sh/chart: {{ $.Chart.Name }}-{{ $.Chart.Version }}, app.kubernetes.io/managed-by: Helm,
{{- "" }} app.kubernetes.io/version: {{ $.Chart.AppVersion }}
{{- end }}

{{- define "metadata" -}}
{name: {{ last . }}-{{ include "instance" (first .) }}, labels: { {{ include "labels" (initial .) }} }}
{{- end }}
