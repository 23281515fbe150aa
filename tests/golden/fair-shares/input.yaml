# A share that refused requests do not use up, and `allNamespaces` inside and outside a Tenant.
apiVersion: postern.dev/v1alpha1
kind: Tenant
metadata: {name: red, creationTimestamp: "2030-01-01T00:00:00Z"}
spec:
  namespaces: [red-web, red-jobs]
  rates: [{limit: 4, window: 1h}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: web, namespace: red-web}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /web}}]
      backendRefs: [{name: web, port: 80}]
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
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: web, namespace: red-web}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: web}
  rules: {authentication: {keys: {apiKey: {selector: {matchLabels: {app: shop}}, allNamespaces: true}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: shop, namespace: blue}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: shop}
  rules: {authentication: {keys: {apiKey: {selector: {matchLabels: {app: shop}}, allNamespaces: true}}}}
---
apiVersion: postern.dev/v1alpha1
kind: RateLimitPolicy
metadata: {name: web, namespace: red-web}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: web}
  limits: {all: {rates: [{limit: 1, window: 1h}]}}
---
apiVersion: v1
kind: Secret
metadata: {name: alice, namespace: red-jobs, labels: {app: shop}}
stringData: {api_key: key-of-alice}
---
apiVersion: v1
kind: Secret
metadata: {name: bob, namespace: blue, labels: {app: shop}}
stringData: {api_key: key-of-bob}
