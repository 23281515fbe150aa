# Where the override does not apply, the route's own authentication does. Where that is unknown, both do.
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
kind: AuthPolicy
metadata: {name: writes, namespace: infra}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: gw}
  overrides:
    strategy: merge
    when: [{predicate: "request.headers['x-zone'] == 'outer'"}]
    rules: {authentication: {users: {jwt: {jwks: $JWKS}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: api, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: api}
  rules: {authentication: {keys: {apiKey: {selector: {}}, credentials: {customHeader: {name: x-key}}}}}
---
apiVersion: v1
kind: Secret
metadata: {name: alice, namespace: a, labels: {app: shop}}
stringData: {api_key: key}
