apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: shop
  namespace: toystore
spec:
  gatewayClassName: istio
  listeners:
    - name: http
      port: 80
      protocol: HTTP
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: toystore
  namespace: toystore
spec:
  parentRefs:
    - name: shop
  rules:
    - name: toys
      matches:
        - path: {type: PathPrefix, value: /toys}
      backendRefs:
        - {name: toystore, port: 80}
    - name: admin
      matches:
        - path: {type: PathPrefix, value: /admin}
      backendRefs:
        - {name: toystore, port: 80}
