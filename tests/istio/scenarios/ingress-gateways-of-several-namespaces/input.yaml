# Three Gateways select the same pods. Each one's policy reaches only what is bound to it, and a server's only its port.
apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: own, namespace: red}
spec:
  selector: {istio: ingressgateway}
  servers:
    - {port: {number: 80, name: http, protocol: HTTP}, hosts: [./*]}
---
apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: own, namespace: blue}
spec:
  selector: {istio: ingressgateway}
  servers:
    - {port: {number: 80, name: http, protocol: HTTP}, hosts: ["*"]}
---
apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: public, namespace: infra}
spec:
  selector: {istio: ingressgateway}
  servers:
    - {port: {number: 81, name: plain, protocol: HTTP}, hosts: ["*"]}
    - {port: {number: 443, name: https, protocol: HTTPS}, hosts: ["*.example.com"], tls: {mode: SIMPLE, credentialName: certificate}}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: shop, namespace: red}
spec:
  hosts: [shop.example.com]
  gateways: [own]
  http: [{match: [{uri: {prefix: /red}}], route: [{destination: {host: app}}]}]
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: shop, namespace: blue}
spec:
  hosts: [shop.example.com]
  gateways: [own]
  http: [{match: [{uri: {prefix: /blue}}], route: [{destination: {host: app}}]}]
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: shop, namespace: green}
spec:
  hosts: [shop.example.com]
  gateways: [infra/public, red/own]
  http: [{match: [{uri: {prefix: /green}}], route: [{destination: {host: app}}]}]
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: everything, namespace: red}
spec:
  targetRef: {group: networking.istio.io, kind: Gateway, name: own}
  overrides:
    rules:
      authentication: {keys: {apiKey: {selector: {matchLabels: {app: scenario}}}}}
      response: {success: {headers: {x-policy: {plain: {value: everything}}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: secure, namespace: infra}
spec:
  targetRef: {group: networking.istio.io, kind: Gateway, name: public, sectionName: https}
  rules:
    authentication: {keys: {apiKey: {selector: {matchLabels: {app: scenario}}}}}
    response: {success: {headers: {x-policy: {plain: {value: secure}}}}}
