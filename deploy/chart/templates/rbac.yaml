apiVersion: v1
kind: ServiceAccount
{{ include "postern.metadata" (list $ .Release.Namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "postern.metadata" (list $ "") }}
rules:
  - apiGroups: [postern.dev]
    resources: [apikeysets, authpolicies, dnspolicies, isolationpolicies, ratelimitpolicies, tenants, tlspolicies, tokenratelimitpolicies]
    verbs: [list, watch]
  - apiGroups: [postern.dev]
    resources: [apikeysets/status, authpolicies/status, dnspolicies/status, isolationpolicies/status, ratelimitpolicies/status, tenants/status, tlspolicies/status, tokenratelimitpolicies/status]
    verbs: [patch]
  {{- if .Values.kuadrant.enabled }}
  - apiGroups: [kuadrant.io]
    resources: [authpolicies, dnspolicies, ratelimitpolicies, tlspolicies, tokenratelimitpolicies]
    verbs: [list, watch]
  - apiGroups: [kuadrant.io]
    resources: [authpolicies/status, dnspolicies/status, ratelimitpolicies/status, tlspolicies/status, tokenratelimitpolicies/status]
    verbs: [patch]
  - apiGroups: [extensions.kuadrant.io]
    resources: [oidcpolicies, planpolicies, telemetrypolicies]
    verbs: [list, watch]
  - apiGroups: [extensions.kuadrant.io]
    resources: [oidcpolicies/status, planpolicies/status, telemetrypolicies/status]
    verbs: [patch]
  {{- end }}
  - apiGroups: [gateway.networking.k8s.io, gateway.networking.x-k8s.io]
    resources: [gatewayclasses, gateways, grpcroutes, httproutes, listenersets, xlistenersets]
    verbs: [get, list, watch]
  - apiGroups: [gateway.networking.k8s.io, gateway.networking.x-k8s.io]
    resources: [gateways/status, grpcroutes/status, httproutes/status, listenersets/status, xlistenersets/status]
    verbs: [patch]
  # What can lead a request to another route, or into another tenant's backend.
  - apiGroups: [gateway.networking.k8s.io]
    resources: [referencegrants]
    verbs: [list, watch]
  - apiGroups: [networking.istio.io]
    resources: [gateways, virtualservices]
    verbs: [list, watch]
  - apiGroups: [networking.istio.io]
    resources: [gateways/status, virtualservices/status]
    verbs: [patch]
  - apiGroups: [security.istio.io]
    resources: [requestauthentications]
    verbs: [list, watch]
  # What Tenants ask for.
  - apiGroups: [gateway.networking.k8s.io, gateway.networking.x-k8s.io]
    resources: [listenersets, xlistenersets]
    verbs: [create, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list, watch, create, patch, delete]
  # What TLSPolicies and DNSPolicies ask for, and what can stand in their way.
  - apiGroups: [cert-manager.io]
    resources: [certificates]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [cert-manager.io]
    resources: [clusterissuers, issuers]
    verbs: [list, watch]
  - apiGroups: [externaldns.k8s.io]
    resources: [dnsendpoints]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [kuadrant.io]
    resources: [dnsrecords]
    verbs: [list, watch]
  {{- if include "postern.webhook" . }}
  # To give the API server the webhook's certificate.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [{{ .Release.Name }}-webhook]
    verbs: [get, patch]
  {{- end }}
  - apiGroups: [extensions.istio.io]
    resources: [wasmplugins, trafficextensions]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [gateway.envoyproxy.io]
    resources: [envoyextensionpolicies]
    verbs: [list, watch, create, patch, delete]
  {{- if .Values.hub.enabled }}
  # What keeps the hub among a gateway's clusters.
  - apiGroups: [networking.istio.io]
    resources: [envoyfilters]
    resourceNames: [postern-hub, postern-hub-waypoints]
    verbs: [list, watch, create, patch, delete]
  {{- end }}
  - apiGroups: [""]
    resources: [namespaces, pods, services{{ if not .Values.secretNamespaces }}, secrets{{ end }}]
    verbs: [get, list, watch]
  - apiGroups: [authentication.k8s.io, authorization.k8s.io]
    resources: [subjectaccessreviews, tokenreviews]
    verbs: [create]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # To learn which optional kinds are installed.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "postern.metadata" (list $ "") }}
{{ include "postern.binding" (list $ "ClusterRole") }}
{{- range $namespace := append .Values.secretNamespaces .Release.Namespace | uniq }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "postern.metadata" (list $ $namespace) }}
rules:
  {{- if eq $namespace $.Release.Namespace }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [postern]
    verbs: [get, patch, update]
  {{- if or $.Values.hub.enabled (include "postern.webhook" $) }}
  # The hub's secret and the webhook's certificate, which the first replica makes.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [postern-hub, {{ $.Release.Name }}-webhook]
    verbs: [get]
  {{- end }}
  {{- if include "postern.mtls" $ }}
  - apiGroups: [networking.istio.io]
    resources: [destinationrules]
    resourceNames: [postern-hub-mtls]
    verbs: [get, create, patch]
  {{- end }}
  {{- end }}
  {{- if has $namespace $.Values.secretNamespaces }}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "postern.metadata" (list $ $namespace) }}
{{ include "postern.binding" (list $ "Role") }}
{{- end }}
