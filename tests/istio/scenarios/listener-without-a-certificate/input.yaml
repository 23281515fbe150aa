# Istio leaves out a listener whose Secret is missing, so the wider one takes its server name.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: gw, namespace: infra}
spec:
  gatewayClassName: istio
  listeners:
    - {name: wide, port: 443, protocol: HTTPS, hostname: "*.example.com", tls: {certificateRefs: [{name: certificate}]}, allowedRoutes: {namespaces: {from: All}}}
    - {name: pending, port: 443, protocol: HTTPS, hostname: "pending.example.com", tls: {certificateRefs: [{name: missing}]}, allowedRoutes: {namespaces: {from: All}}}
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
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: any, namespace: blue}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - {backendRefs: [{name: app, port: 80}]}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: wide, namespace: infra}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: gw, sectionName: wide}
  rules:
    authentication: {keys: {apiKey: {selector: {matchLabels: {app: scenario}}}}}
