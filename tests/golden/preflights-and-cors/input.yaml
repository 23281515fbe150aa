# Preflights pass where a policy allows them, and a browser can read a refusal.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: orders, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /orders}}]
      filters: [{type: CORS, cors: {allowOrigins: ["https://*.example.com"], allowMethods: [POST], allowCredentials: true}}]
      backendRefs: [{name: orders, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: strict, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /strict}}]
      backendRefs: [{name: strict, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: manual, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /manual}}]
      filters: [{type: ResponseHeaderModifier, responseHeaderModifier: {set: [{name: access-control-allow-origin, value: "*"}]}}]
      backendRefs: [{name: manual, port: 80}]
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: orders, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: orders}
  allowPreflight: true
  rules: {authentication: {users: {jwt: {jwks: $JWKS}}}}
---
apiVersion: postern.dev/v1alpha1
kind: RateLimitPolicy
metadata: {name: orders, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: orders}
  allowPreflight: true
  limits: {all: {rates: [{limit: 1, window: 1h}]}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: strict, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: strict}
  rules: {authentication: {users: {jwt: {jwks: $JWKS}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: manual, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: manual}
  rules: {authentication: {users: {jwt: {jwks: $JWKS}}}}
