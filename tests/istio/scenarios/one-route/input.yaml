# The cluster tests replay this one, with the plugin that their controller writes.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: gw, namespace: infra}
spec:
  gatewayClassName: istio
  listeners:
    - {name: http, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: orders, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - {matches: [{path: {value: /orders}}], backendRefs: [{name: orders, port: 80}]}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: orders, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: orders}
  rules:
    authentication: {keys: {apiKey: {selector: {matchLabels: {app: scenario}}}}}
---
apiVersion: v1
kind: Secret
metadata: {name: key, namespace: a, labels: {app: scenario}}
stringData: {api_key: a}
