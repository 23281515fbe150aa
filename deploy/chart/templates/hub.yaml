{{- if .Values.hub.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-hub
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "postern.selector" . | nindent 4 }}
spec:
  selector:
    {{- include "postern.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8082, targetPort: hub}
{{- if .Values.hub.meshTls }}
---
# Without it, a gateway falls back to plain text if a hub's pod has no sidecar.
apiVersion: networking.istio.io/v1
kind: DestinationRule
{{ include "postern.metadata" (list $ .Release.Namespace) }}
spec:
  host: {{ .Release.Name }}-hub.{{ .Release.Namespace }}.svc.{{ .Values.hub.clusterDomain }}
  trafficPolicy:
    tls: {mode: ISTIO_MUTUAL}
{{- end }}
{{- if .Values.hub.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "postern.metadata" (list $ .Release.Namespace) }}
spec:
  podSelector:
    matchLabels:
      {{- include "postern.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8081}]
    - ports: [{port: 8082}]
      from:
        - podSelector:
            matchLabels:
              {{- include "postern.selector" . | nindent 14 }}
        {{- range .Values.hub.networkPolicy.from }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
{{- end }}
