# Every algorithm; a key set with an unusual key; audiences as text and as lists; the scheme in any case.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: orders, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /orders}}]
      backendRefs: [{name: orders, port: 80}]
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: orders, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: orders}
  rules:
    authentication:
      users:
        jwt:
          issuer: https://issuer.example.com
          audiences: [orders]
          jwks: '$JWKS'
