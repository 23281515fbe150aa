# An Istio Gateway in blue's namespace joins the pods. Red grants blue's VirtualServices its Service `admin`.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: gw, namespace: infra}
spec:
  gatewayClassName: istio
  listeners:
    - {name: http, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}
---
apiVersion: postern.dev/v1alpha1
kind: Tenant
metadata: {name: red}
spec: {namespaces: [red]}
---
apiVersion: postern.dev/v1alpha1
kind: Tenant
metadata: {name: blue}
spec: {namespaces: [blue]}
---
apiVersion: gateway.networking.k8s.io/v1beta1
kind: ReferenceGrant
metadata: {name: for-blue, namespace: red}
spec:
  from: [{group: networking.istio.io, kind: VirtualService, namespace: blue}]
  to: [{group: "", kind: Service, name: admin}]
---
apiVersion: v1
kind: Service
metadata: {name: alias, namespace: blue}
spec: {type: ExternalName, externalName: app.red.svc.cluster.local, ports: [{name: http, port: 80}]}
---
apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: joined, namespace: blue}
spec:
  selector: {gateway.networking.k8s.io/gateway-name: gw}
  servers: [{port: {number: 80, name: http, protocol: HTTP}, hosts: ["*.blue.example.com"]}]
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: www, namespace: blue}
spec:
  hosts: ["www.blue.example.com"]
  gateways: [joined]
  http:
    - {match: [{uri: {prefix: /direct}}], route: [{destination: {host: app.red.svc.cluster.local}}]}
    - {match: [{uri: {prefix: /alias}}], route: [{destination: {host: alias.blue.svc.cluster.local}}]}
    - {match: [{uri: {prefix: /granted}}], route: [{destination: {host: admin.red.svc.cluster.local}}]}
    - {route: [{destination: {host: app.blue.svc.cluster.local}}]}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: copy, namespace: blue}
spec:
  hosts: ["copy.blue.example.com"]
  gateways: [joined]
  http:
    - {route: [{destination: {host: app.blue.svc.cluster.local}}], mirror: {host: app.red.svc.cluster.local}}
