# Istio does not let a ListenerSet's listener take a hostname from the Gateway's.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: gw, namespace: infra}
spec:
  gatewayClassName: istio
  allowedListeners: {namespaces: {from: All}}
  listeners:
    - {name: http, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: ListenerSet
metadata: {name: narrow, namespace: blue}
spec:
  parentRef: {name: gw, namespace: infra}
  listeners:
    - {name: http, port: 80, protocol: HTTP, hostname: "*.red.example.com", allowedRoutes: {namespaces: {from: All}}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: www, namespace: red}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  hostnames: ["www.red.example.com"]
  rules:
    - {backendRefs: [{name: app, port: 80}]}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: www, namespace: red}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: www}
  rules:
    authentication: {keys: {apiKey: {selector: {matchLabels: {app: scenario}}}}}
