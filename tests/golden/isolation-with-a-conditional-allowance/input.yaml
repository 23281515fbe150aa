# A route inherits how callers are identified, and opens one path to all.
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
kind: IsolationPolicy
metadata: {name: tenants, namespace: infra}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: gw}
  defaults:
    strategy: merge
    identify: [{mtls: {}}]
---
apiVersion: postern.dev/v1alpha1
kind: IsolationPolicy
metadata: {name: api, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: api}
  when: [{predicate: request.url_path == "/api/health"}]
  allow: {cidrs: [0.0.0.0/0]}
