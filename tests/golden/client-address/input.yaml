# Behind one load balancer, which may forward an address with its port.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: api, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /api}}]
      backendRefs: [{name: api, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: typo, namespace: b}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /typo}}]
      backendRefs: [{name: typo, port: 80}]
---
apiVersion: postern.dev/v1alpha1
kind: RateLimitPolicy
metadata: {name: api, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: api}
  limits: {client: {rates: [{limit: 2, window: 1h}], counters: [{expression: source.ip}]}}
---
apiVersion: postern.dev/v1alpha1
kind: RateLimitPolicy
metadata: {name: typo, namespace: b}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: typo}
  limits:
    client: {rates: [{limit: 1, window: 1h}], counters: [{expression: source.adress}]}
    all: {rates: [{limit: 2, window: 1h}]}
