# A Gateway of Envoy Gateway's, with routes and policies. It is added to ../istio/base.yaml.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: eg}
spec:
  controllerName: gateway.envoyproxy.io/gatewayclass-controller
  parametersRef: {group: gateway.envoyproxy.io, kind: EnvoyProxy, name: postern, namespace: infra}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: gw, namespace: infra}
spec:
  gatewayClassName: eg
  listeners:
    - {name: public, port: 9080, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}
    - {name: tenants, port: 9081, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shop, namespace: red}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  hostnames: [shop.example.com]
  rules:
    - {name: orders, matches: [{path: {value: /orders}}], backendRefs: [{group: gateway.envoyproxy.io, kind: Backend, name: app, port: 8000}]}
    - {name: reports, matches: [{path: {value: /reports}}], backendRefs: [{group: gateway.envoyproxy.io, kind: Backend, name: app, port: 8000}]}
    - {name: by-regex, matches: [{path: {type: RegularExpression, value: "/reports/[0-9]+"}}], backendRefs: [{group: gateway.envoyproxy.io, kind: Backend, name: app, port: 8000}]}
    - {name: rest, backendRefs: [{group: gateway.envoyproxy.io, kind: Backend, name: app, port: 8000}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: borrower, namespace: blue}
spec:
  parentRefs: [{name: gw, namespace: infra, sectionName: public}]
  hostnames: [shop.example.com]
  rules:
    - {name: orders, matches: [{path: {value: /blue}}], backendRefs: [{group: gateway.envoyproxy.io, kind: Backend, name: app, port: 8000}]}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: orders, namespace: red}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: shop, sectionName: orders}
  rules:
    authentication: {keys: {apiKey: {selector: {matchLabels: {app: scenario}}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: by-regex, namespace: red}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: shop, sectionName: by-regex}
  rules:
    authentication: {keys: {apiKey: {selector: {matchLabels: {app: scenario}}}}}
---
apiVersion: postern.dev/v1alpha1
kind: RateLimitPolicy
metadata: {name: reports, namespace: red}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: shop, sectionName: reports}
  limits: {all: {rates: [{limit: 2, window: 1h}]}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: tenants, namespace: infra}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: gw, sectionName: tenants}
  overrides:
    rules:
      authentication: {keys: {apiKey: {selector: {matchLabels: {app: scenario}}, allNamespaces: true}}}
---
apiVersion: postern.dev/v1alpha1
kind: IsolationPolicy
metadata: {name: tenants, namespace: infra}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: gw, sectionName: tenants}
  overrides: {identify: [{expression: auth.identity.metadata.namespace}]}
