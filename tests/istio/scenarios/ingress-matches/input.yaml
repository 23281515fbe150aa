# Routes with no names and one backend, which only Istio's own rules for matching tell apart.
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
metadata: {name: shop, namespace: red}
spec:
  hosts: [shop.example.com]
  gateways: [infra/public]
  http:
    - {match: [{uri: {prefix: /Docs}, ignoreUriCase: true}], route: [{destination: {host: app}}]}
    - {match: [{uri: {prefix: /a}, withoutHeaders: {x-debug: {}, x-team: {prefix: ops}}}], route: [{destination: {host: app}}]}
    - {match: [{uri: {exact: /form}, method: {regex: GET|HEAD}}], route: [{destination: {host: app}}]}
    - {match: [{uri: {prefix: /other-port}, port: 81}, {uri: {prefix: /other-gateway}, gateways: [infra/other]}], route: [{destination: {host: app}}]}
    - {match: [{authority: {exact: "shop.example.com:80"}, queryParams: {open: {}}}], route: [{destination: {host: app}}]}
    - {route: [{destination: {host: app}}]}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: rest, namespace: red}
spec:
  targetRef: {group: networking.istio.io, kind: VirtualService, name: shop, sectionName: rule-6}
  rules:
    authentication: {keys: {apiKey: {selector: {matchLabels: {app: scenario}}}}}
    response: {success: {headers: {x-policy: {plain: {value: rest}}}}}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: named, namespace: red}
spec:
  hosts: [named.example.com]
  gateways: [infra/public]
  http:
    - name: admin
      match: [{name: ui, uri: {prefix: /admin}}, {name: api, uri: {regex: "/v[0-9]+/admin"}}]
      route: [{destination: {host: admin.red.svc.cluster.local, port: {number: 80}}}]
    - {name: site, route: [{destination: {host: app}}]}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: admins, namespace: red}
spec:
  targetRef: {group: networking.istio.io, kind: VirtualService, name: named, sectionName: admin}
  rules:
    authentication: {keys: {apiKey: {selector: {matchLabels: {app: scenario}}}}}
    response: {success: {headers: {x-policy: {plain: {value: admins}}}}}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: borrower, namespace: blue}
spec:
  hosts: [named.example.com]
  gateways: [infra/public]
  http:
    - {name: admin, match: [{name: ui, uri: {prefix: /blue}}], route: [{destination: {host: app}}]}
