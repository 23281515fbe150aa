apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: tools, namespace: office}
spec:
  gatewayClassName: istio
  listeners: [{name: http, port: 80, protocol: HTTP}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: dashboard, namespace: office}
spec:
  parentRefs: [{name: tools}]
  rules:
    - backendRefs: [{name: dashboard, port: 80}]
