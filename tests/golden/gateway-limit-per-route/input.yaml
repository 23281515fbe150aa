# A Gateway limit counts each route apart, unless it says otherwise.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: one, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /one}}]
      backendRefs: [{name: one, port: 80}]
    - matches: [{path: {value: /uno}}]
      backendRefs: [{name: one, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: two, namespace: b}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /two}}]
      backendRefs: [{name: two, port: 80}]
---
apiVersion: postern.dev/v1alpha1
kind: RateLimitPolicy
metadata: {name: limits, namespace: infra}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: gw}
  limits:
    each: {rates: [{limit: 5, window: 1h}]}
    together: {rates: [{limit: 7, window: 1h}], sharedBy: Policy}
