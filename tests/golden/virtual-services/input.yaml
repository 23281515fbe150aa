# Istio's own Gateway, with a default that one VirtualService replaces in part, and what routes do beside forwarding.
apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: public, namespace: infra}
spec:
  selector: {istio: ingressgateway}
  servers: [{port: {number: 80, name: http, protocol: HTTP}, hosts: ["*"]}]
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: shop, namespace: a}
spec:
  hosts: [shop.example.com]
  gateways: [infra/public]
  http:
    - name: open
      match: [{name: docs, uri: {prefix: /docs}, ignoreUriCase: true, withoutHeaders: {x-draft: {}}}]
      headers: {request: {set: {x-part: docs}}}
      route: [{destination: {host: docs}}]
    - name: open
      match: [{uri: {exact: /ping}}]
      directResponse: {status: 200, body: {string: pong}}
    - name: open
      match: [{uri: {exact: /old}}]
      redirect: {uri: /docs}
    - corsPolicy: {allowOrigins: [{prefix: "https://app."}]}
      route: [{destination: {host: shop.b.svc.cluster.local, port: {number: 8080}}}]
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: keys, namespace: infra}
spec:
  targetRef: {group: networking.istio.io, kind: Gateway, name: public}
  defaults:
    rules:
      authentication: {keys: {apiKey: {selector: {matchLabels: {app: shop}}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: open, namespace: a}
spec:
  targetRef: {group: networking.istio.io, kind: VirtualService, name: shop, sectionName: open}
  rules:
    authentication: {anyone: {anonymous: {}}}
---
apiVersion: postern.dev/v1alpha1
kind: RateLimitPolicy
metadata: {name: shop, namespace: a}
spec:
  targetRef: {group: networking.istio.io, kind: VirtualService, name: shop, sectionName: rule-4}
  limits: {all: {rates: [{limit: 1, window: 1h}]}}
---
apiVersion: v1
kind: Secret
metadata: {name: key, namespace: infra, labels: {app: shop}}
stringData: {api_key: key}
