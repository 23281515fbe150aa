# Istio drops a route with a filter that it does not know, and can lose one of two routes with the same name.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: gw, namespace: infra}
spec:
  gatewayClassName: istio
  listeners:
    - {name: http, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: open, namespace: red}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  hostnames: ["shop.example.com"]
  rules:
    - {name: default, matches: [{path: {value: /api}}], filters: [{type: ExtensionRef, extensionRef: {group: example.com, kind: Rewriter, name: any}}], backendRefs: [{name: app, port: 80}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shop, namespace: red}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  hostnames: ["shop.example.com"]
  rules:
    - {name: default, backendRefs: [{name: app, port: 80}]}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: shop, namespace: red}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: shop}
  rules:
    authentication: {keys: {apiKey: {selector: {matchLabels: {app: scenario}}}}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: www, namespace: blue}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  hostnames: ["www.red.example.com"]
  rules:
    - {filters: [{type: ExtensionRef, extensionRef: {group: example.com, kind: Rewriter, name: any}}], backendRefs: [{name: app, port: 80}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: wide, namespace: red}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  hostnames: ["*.red.example.com"]
  rules:
    - {backendRefs: [{name: app, port: 80}]}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: wide, namespace: red}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: wide}
  rules:
    authentication: {keys: {apiKey: {selector: {matchLabels: {app: scenario}}}}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: both, namespace: red}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  hostnames: ["both.example.com"]
  rules:
    - {backendRefs: [{name: app, port: 80}]}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: both, namespace: red}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: both}
  rules:
    authentication: {keys: {apiKey: {selector: {matchLabels: {app: scenario}}}}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata: {name: both, namespace: red}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  hostnames: ["both.example.com"]
  rules:
    - {matches: [{method: {service: shop.Orders}}], backendRefs: [{name: app, port: 80}]}
