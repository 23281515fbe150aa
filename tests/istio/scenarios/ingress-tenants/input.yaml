# Tenants' hostnames and backends hold on an ingress gateway, with no policy at all.
apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: public, namespace: infra}
spec:
  selector: {istio: ingressgateway}
  servers:
    - {port: {number: 80, name: http, protocol: HTTP}, hosts: ["*"]}
---
apiVersion: postern.dev/v1alpha1
kind: Tenant
metadata: {name: red}
spec: {namespaces: [red], hostnames: ["*.red.example.com"]}
---
apiVersion: postern.dev/v1alpha1
kind: Tenant
metadata: {name: blue}
spec: {namespaces: [blue]}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: site, namespace: red}
spec:
  hosts: [www.red.example.com]
  gateways: [infra/public]
  http: [{route: [{destination: {host: app}}]}]
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: part, namespace: red}
spec:
  http: [{route: [{destination: {host: admin}}]}]
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: squatter, namespace: blue}
spec:
  hosts: [www.red.example.com, www.blue.example.com]
  gateways: [infra/public]
  http:
    - {match: [{uri: {prefix: /login}}], route: [{destination: {host: app}}]}
    - {match: [{uri: {prefix: /theirs}}], route: [{destination: {host: admin.red.svc.cluster.local}}]}
    - {match: [{uri: {prefix: /delegated}}], delegate: {name: part, namespace: red}}
    - {match: [{uri: {prefix: /copied}}], route: [{destination: {host: app}}], mirror: {host: admin.red.svc.cluster.local}}
