# IPv6 clients are grouped by /64.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: api, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /api}}]
      backendRefs: [{name: api, port: 80}]
---
apiVersion: postern.dev/v1alpha1
kind: RateLimitPolicy
metadata: {name: api, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: api}
  limits: {client: {rates: [{limit: 2, window: 1h}], counters: [{expression: "network(source.ip, 32, 64)"}]}}
