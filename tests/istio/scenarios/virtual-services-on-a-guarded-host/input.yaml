# Blue's VirtualServices borrow the name of red's rule, and wait for the header that red's policy sets.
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
metadata: {name: www, namespace: red}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  hostnames: ["www.red.example.com"]
  rules:
    - {backendRefs: [{name: app, port: 80}]}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: www, namespace: red}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: www}
  rules:
    authentication: {keys: {apiKey: {selector: {matchLabels: {app: scenario}}}}}
    response: {success: {headers: {x-user: {plain: {value: alice}}}}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shop, namespace: red}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  hostnames: ["shop.example.com"]
  rules:
    - {backendRefs: [{name: app, port: 80}]}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: shop, namespace: red}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: shop}
  rules:
    authentication: {keys: {apiKey: {selector: {matchLabels: {app: scenario}}}}}
    response: {success: {headers: {x-user: {plain: {value: alice}}}}}
---
apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: joined, namespace: blue}
spec:
  selector: {gateway.networking.k8s.io/gateway-name: gw}
  servers: [{port: {number: 80, name: http, protocol: HTTP}, hosts: ["*.example.com"]}]
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: borrower, namespace: blue}
spec:
  hosts: ["www.red.example.com"]
  gateways: [joined]
  http:
    - {name: red.www.0, match: [{uri: {prefix: /taken}}], route: [{destination: {host: app.blue.svc.cluster.local}}]}
    - {name: red.www.0, match: [{uri: {prefix: /same-backend}}], rewrite: {uri: /admin}, route: [{destination: {host: app.red.svc.cluster.local}}]}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: waiter, namespace: blue}
spec:
  hosts: ["shop.example.com"]
  gateways: [joined]
  http:
    - {match: [{headers: {x-user: {exact: alice}}}], route: [{destination: {host: app.blue.svc.cluster.local}}]}
