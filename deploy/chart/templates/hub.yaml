{{- if .Values.hub.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-hub
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "postern.selector" . | nindent 4 }}
  annotations:
    # Gateways in every namespace need it, whatever the mesh's defaultServiceExportTo.
    networking.istio.io/exportTo: "*"
spec:
  selector:
    {{- include "postern.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8082, targetPort: hub}
    {{- if include "postern.mtls" . }}
    - {name: http-mtls, port: 8083, targetPort: hub-mtls}
    {{- end }}
---
# Without a store, replicas forward to the leader's pod. A sidecar uses mTLS for that only through a headless Service.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-peers
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "postern.selector" . | nindent 4 }}
  annotations:
    networking.istio.io/exportTo: "."
spec:
  clusterIP: None
  publishNotReadyAddresses: true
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
  exportTo: ["*"]
  trafficPolicy:
    tls: {mode: ISTIO_MUTUAL}
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata:
  name: {{ .Release.Name }}-peers
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "postern.selector" . | nindent 4 }}
spec:
  host: {{ .Release.Name }}-peers.{{ .Release.Namespace }}.svc.{{ .Values.hub.clusterDomain }}
  exportTo: ["."]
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
    # Health and metrics. A sidecar serves them on ports of its own.
    - ports: [{port: 8081}, {port: 15020}, {port: 15021}, {port: 15090}]
    {{- with include "postern.webhook" . }}
    # No selector can name the API server.
    - ports: [{port: {{ . }}}]
    {{- end }}
    # The hub, and the tunnel that leads to it in ambient mode.
    - ports: [{port: 8082}, {port: 8083}, {port: 15008}]
      from:
        - podSelector:
            matchLabels:
              {{- include "postern.selector" . | nindent 14 }}
        {{- range .Values.hub.networkPolicy.from }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
{{- end }}
