# A Gateway API Gateway and Istio's own share the pods, a host and one plugin.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: gw, namespace: infra}
spec:
  gatewayClassName: istio
  addresses: [{type: Hostname, value: gw-istio.infra.svc.cluster.local}]
  listeners:
    - {name: http, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}
    - {name: guarded, port: 81, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shop, namespace: red}
spec:
  parentRefs: [{name: gw, namespace: infra, sectionName: http}]
  hostnames: [shop.example.com]
  rules: [{matches: [{path: {value: /red}}], backendRefs: [{name: app, port: 80}]}]
---
apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: public, namespace: infra}
spec:
  selector: {istio: ingressgateway}
  servers:
    - {port: {number: 80, name: http, protocol: HTTP}, hosts: ["*"]}
    - {port: {number: 81, name: second, protocol: HTTP}, hosts: ["*"]}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: shop, namespace: blue}
spec:
  hosts: [shop.example.com]
  gateways: [infra/public]
  http: [{name: red.shop.0, match: [{uri: {prefix: /blue}}], route: [{destination: {host: app}}]}]
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: shop, namespace: green}
spec:
  hosts: [shop.example.com]
  gateways: [infra/public]
  http: [{match: [{uri: {prefix: /green}}], route: [{destination: {host: app}}]}]
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: red, namespace: red}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: shop}
  rules:
    authentication: {keys: {apiKey: {selector: {matchLabels: {app: scenario}}}}}
    response: {success: {headers: {x-policy: {plain: {value: red}}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: blue, namespace: blue}
spec:
  targetRef: {group: networking.istio.io, kind: VirtualService, name: shop}
  rules:
    authentication: {keys: {apiKey: {selector: {matchLabels: {app: scenario}}}}}
    response: {success: {headers: {x-policy: {plain: {value: blue}}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: listener, namespace: infra}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: gw, sectionName: guarded}
  overrides:
    rules:
      authentication: {keys: {apiKey: {selector: {matchLabels: {app: scenario}}}}}
      response: {success: {headers: {x-policy: {plain: {value: listener}}}}}
