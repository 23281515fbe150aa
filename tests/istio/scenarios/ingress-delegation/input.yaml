# A root's policies are defaults for its delegates, whose routes Envoy shows as the root's.
apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: public, namespace: infra}
spec:
  selector: {istio: ingressgateway}
  servers:
    - {port: {number: 80, name: http, protocol: HTTP}, hosts: ["*"]}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: root, namespace: infra}
spec:
  hosts: [shop.example.com]
  gateways: [public]
  http:
    - {name: red, match: [{uri: {prefix: /red}}], delegate: {name: team, namespace: red}}
    - {name: blue, match: [{uri: {prefix: /blue}}], delegate: {name: team, namespace: blue}}
    - {name: green, match: [{uri: {prefix: /green}}], delegate: {name: private, namespace: green}}
    - {name: rest, route: [{destination: {host: orders.a.svc.cluster.local}}]}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: team, namespace: red}
spec:
  http:
    - {name: outside, match: [{uri: {prefix: /blue}}], route: [{destination: {host: app}}]}
    - {name: admin, match: [{uri: {prefix: /red/admin}}], route: [{destination: {host: admin}}]}
    - {route: [{destination: {host: app}}]}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: team, namespace: blue}
spec:
  http:
    - {route: [{destination: {host: app}}]}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: private, namespace: green}
spec:
  exportTo: [.]
  http:
    - {route: [{destination: {host: app}}]}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: of-red, namespace: infra}
spec:
  targetRef: {group: networking.istio.io, kind: VirtualService, name: root, sectionName: red}
  rules:
    authentication: {keys: {apiKey: {selector: {matchLabels: {app: scenario}}}}}
    response: {success: {headers: {x-policy: {plain: {value: of-red}}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: of-the-rest, namespace: infra}
spec:
  targetRef: {group: networking.istio.io, kind: VirtualService, name: root, sectionName: rest}
  rules:
    authentication: {keys: {apiKey: {selector: {matchLabels: {app: scenario}}}}}
    response: {success: {headers: {x-policy: {plain: {value: of-the-rest}}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: own, namespace: red}
spec:
  targetRef: {group: networking.istio.io, kind: VirtualService, name: team, sectionName: admin}
  rules:
    authentication: {keys: {apiKey: {selector: {matchLabels: {app: scenario}}}}}
    response: {success: {headers: {x-policy: {plain: {value: own}}}}}
