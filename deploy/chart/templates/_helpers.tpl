{{- define "postern.selector" -}}
app.kubernetes.io/name: postern
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{/* For an object with the release's name. Pass (list $ NAMESPACE); "" for a cluster-scoped one. */}}
{{- define "postern.metadata" -}}
{{- $root := index . 0 -}}
metadata:
  name: {{ $root.Release.Name }}
  {{- with index . 1 }}
  namespace: {{ . }}
  {{- end }}
  labels:
    {{- include "postern.selector" $root | nindent 4 }}
{{- end }}

{{/* The rest of a binding. Pass (list $ KIND). */}}
{{- define "postern.binding" -}}
{{- $root := index . 0 -}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 1 }}, name: {{ $root.Release.Name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $root.Release.Name }}, namespace: {{ $root.Release.Namespace }}}
{{- end }}

{{/* It is not empty if the hub serves Istio's mTLS itself. An upgrade with --reuse-values has no hub.mtls. */}}
{{- define "postern.mtls" -}}
{{- if and .Values.hub.enabled (dig "mtls" "enabled" true .Values.hub) (not .Values.hub.meshTls) }}true{{ end }}
{{- end }}

{{/* The webhook's port, or nothing if it is off. After an upgrade with --reuse-values, these values are absent. */}}
{{- define "postern.webhook" -}}
{{- $webhook := .Values.webhook | default dict }}
{{- if dig "enabled" true $webhook }}{{ dig "port" 9443 $webhook }}{{ end }}
{{- end }}
