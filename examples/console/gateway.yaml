apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: public
  namespace: infra
  annotations:
    postern.dev/usage: "on"
spec:
  gatewayClassName: istio
  listeners:
    - {name: http, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}
---
apiVersion: postern.dev/v1alpha1
kind: Tenant
metadata: {name: shop}
spec:
  namespaces: [toystore]
  hostnames: [toys.example.com]
  allowFrom: [finance]
---
apiVersion: postern.dev/v1alpha1
kind: Tenant
metadata: {name: finance}
spec:
  namespaces: [billing]
  hostnames: [billing.example.com]
