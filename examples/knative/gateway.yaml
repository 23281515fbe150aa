# Knative's cluster-local gateway. Its callers have no certificates, so their addresses say who they are.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: knative-local, namespace: istio-system}
spec:
  gatewayClassName: istio
  listeners:
    - {name: http, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}
---
apiVersion: postern.dev/v1alpha1
kind: IsolationPolicy
metadata: {name: tenants, namespace: istio-system}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: knative-local}
  overrides:
    identify: [{mtls: {}}, {podAddress: {}}]
    # Knative probes each route through the gateway before it calls a service ready.
    allow: {namespaces: [knative-serving]}
