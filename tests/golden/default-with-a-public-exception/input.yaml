# A Gateway default covers every route but the rule that replaces it.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: site, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /status}}]
      name: status
      backendRefs: [{name: site, port: 80}]
    - matches: [{path: {value: /home}}]
      backendRefs: [{name: site, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: later, namespace: b}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /later}}]
      backendRefs: [{name: later, port: 80}]
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: status, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: site, sectionName: status}
  rules: {authentication: {public: {anonymous: {}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: everyone, namespace: infra}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: gw}
  defaults:
    rules: {authentication: {users: {jwt: {jwks: $JWKS}}}}
