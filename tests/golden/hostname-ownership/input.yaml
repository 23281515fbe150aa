# With no policy at all: others' routes on a Tenant's hostnames by exact name, by wildcard and with no hostname.
apiVersion: postern.dev/v1alpha1
kind: Tenant
metadata: {name: red, creationTimestamp: "2030-01-01T00:00:00Z"}
spec:
  namespaces: [red-web]
  hostnames: ["*.red.example.com", Red.Example.org]
---
apiVersion: postern.dev/v1alpha1
kind: Tenant
metadata: {name: blue, creationTimestamp: "2030-01-02T00:00:00Z"}
spec:
  namespaces: [blue]
  hostnames: [shop.red.example.com, "*.example.org", "*"]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shop, namespace: red-web}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  hostnames: [shop.red.example.com]
  rules:
    - matches: [{path: {value: /}}]
      backendRefs: [{name: shop, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: exact, namespace: blue}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  hostnames: [shop.red.example.com]
  rules:
    - matches: [{path: {value: /admin}}]
      backendRefs: [{name: exact, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: wildcard, namespace: blue}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  hostnames: ["*.example.com", "*.example.org"]
  rules:
    - matches: [{path: {value: /}}]
      backendRefs: [{name: wildcard, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: everything, namespace: green}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /}}]
      backendRefs: [{name: everything, port: 80}]
