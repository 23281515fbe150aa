{{- if include "postern.webhook" . }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-webhook
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "postern.selector" . | nindent 4 }}
  annotations:
    networking.istio.io/exportTo: "."
spec:
  selector:
    {{- include "postern.selector" . | nindent 4 }}
  ports:
    - {name: https, port: {{ include "postern.webhook" . }}, targetPort: webhook}
---
# The controller adds the certificate that it has made, and the path.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ .Release.Name }}-webhook
  labels:
    {{- include "postern.selector" . | nindent 4 }}
webhooks:
  - name: policies.postern.dev
    clientConfig:
      service: {name: {{ .Release.Name }}-webhook, namespace: {{ .Release.Namespace }}, port: {{ include "postern.webhook" . }}}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
    rules:
      - apiGroups: [postern.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [authpolicies, dnspolicies, isolationpolicies, ratelimitpolicies, tenants, tlspolicies, tokenratelimitpolicies]
      {{- if .Values.kuadrant.enabled }}
      - apiGroups: [kuadrant.io, extensions.kuadrant.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [authpolicies, dnspolicies, oidcpolicies, planpolicies, ratelimitpolicies, telemetrypolicies, tlspolicies, tokenratelimitpolicies]
      {{- end }}
{{- end }}
