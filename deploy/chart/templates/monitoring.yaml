{{- if (.Values.serviceMonitor).enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-metrics
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "postern.selector" . | nindent 4 }}
    app.kubernetes.io/component: metrics
  annotations:
    networking.istio.io/exportTo: "."
spec:
  clusterIP: None
  selector:
    {{- include "postern.selector" . | nindent 4 }}
  ports:
    - {name: http-metrics, port: 8081, targetPort: http}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "postern.selector" . | nindent 4 }}
    {{- range $name, $value := .Values.serviceMonitor.labels }}
    {{ quote $name }}: {{ quote $value }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "postern.selector" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - {port: http-metrics, path: /metrics}
{{- end }}
