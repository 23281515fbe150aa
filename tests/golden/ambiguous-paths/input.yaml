# A URL that a backend may read as a protected one does not get there through a laxer rule, or a laxer
# condition.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: site, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  hostnames: [shop.example.com]
  rules:
    - matches: [{path: {value: /}}]
      backendRefs: [{name: site, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: fallback, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /}}]
      backendRefs: [{name: fallback, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: admin, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  hostnames: [shop.example.com]
  rules:
    - matches: [{path: {value: /admin}}]
      backendRefs: [{name: admin, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: app, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  hostnames: [shop.example.com]
  rules:
    - matches: [{path: {value: /app}}]
      backendRefs: [{name: app, port: 80}]
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: admin, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: admin}
  rules: {authentication: {keys: {apiKey: {selector: {matchLabels: {app: shop}}}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: app, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: app}
  when: [{predicate: "request.path.startsWith('/app/private')"}]
  rules: {authentication: {keys: {apiKey: {selector: {matchLabels: {app: shop}}}}}}
---
apiVersion: postern.dev/v1alpha1
kind: RateLimitPolicy
metadata: {name: app, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: app}
  limits: {search: {rates: [{limit: 1, window: 1h}], when: [{predicate: request.url_path == "/app/search"}], counters: [{expression: request.url_path}]}}
---
apiVersion: v1
kind: Secret
metadata: {name: alice, namespace: a, labels: {app: shop}}
stringData: {api_key: key}
