# A VirtualService's route gets the Gateway's policy when unknown routes inherit. The cluster tests replay this too.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: gw, namespace: infra, annotations: {postern.dev/unknown-routes: inherit}}
spec:
  gatewayClassName: istio
  listeners:
    - {name: http, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: orders, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - {matches: [{path: {value: /orders}}], backendRefs: [{name: orders, port: 80}]}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: everyone, namespace: infra}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: gw}
  rules:
    authentication: {keys: {apiKey: {selector: {matchLabels: {app: scenario}}}}}
---
apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: joined, namespace: a}
spec:
  selector: {gateway.networking.k8s.io/gateway-name: gw}
  servers: [{port: {number: 80, name: http, protocol: HTTP}, hosts: ["*"]}]
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: legacy, namespace: a}
spec:
  hosts: ["*"]
  gateways: [joined]
  http:
    - {match: [{uri: {prefix: /legacy}}], route: [{destination: {host: orders.a.svc.cluster.local}}]}
