# Tenants by list and by label, callers named by their tokens, and a route that tries to widen an override.
apiVersion: v1
kind: Namespace
metadata: {name: red-jobs, labels: {tenant: red}}
---
apiVersion: postern.dev/v1alpha1
kind: Tenant
metadata: {name: red, creationTimestamp: "2030-01-01T00:00:00Z"}
spec:
  namespaces: [red-web]
  namespaceSelector: {matchLabels: {tenant: red}}
  allowFrom: [ops]
---
apiVersion: postern.dev/v1alpha1
kind: Tenant
metadata: {name: ops, creationTimestamp: "2030-01-02T00:00:00Z"}
spec:
  namespaces: [platform, red-web]
  allowFrom: [blue]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: jobs, namespace: red-jobs}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /jobs}}]
      backendRefs: [{name: jobs, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shop, namespace: blue}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /shop}}]
      backendRefs: [{name: shop, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: tools, namespace: platform}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /tools}}]
      backendRefs: [{name: tools, port: 80}]
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: tokens, namespace: infra}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: gw}
  rules: {authentication: {users: {jwt: {jwks: $JWKS}}}}
---
apiVersion: postern.dev/v1alpha1
kind: IsolationPolicy
metadata: {name: tenants, namespace: infra}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: gw}
  overrides:
    strategy: merge
    identify: [{mtls: {}}, {expression: "auth.identity['kubernetes.io'].namespace"}]
    allow: {namespaces: [monitoring], cidrs: [198.51.100.0/24]}
---
apiVersion: postern.dev/v1alpha1
kind: IsolationPolicy
metadata: {name: shop, namespace: blue}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: shop}
  identify: [{expression: "'blue'"}]
  allow: {cidrs: [0.0.0.0/0]}
