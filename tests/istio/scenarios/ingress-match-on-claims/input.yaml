# Istio's JWT filter picks the route again after Postern, so a request that may get to the guarded one is held to it.
apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: public, namespace: infra}
spec:
  selector: {istio: ingressgateway}
  servers:
    - {port: {number: 80, name: http, protocol: HTTP}, hosts: ["*"]}
---
apiVersion: security.istio.io/v1
kind: RequestAuthentication
metadata: {name: tokens, namespace: infra}
spec:
  selector: {matchLabels: {istio: ingressgateway}}
  jwtRules:
    - {issuer: https://issuer.example.com, jwks: '$JWKS', fromHeaders: [{name: x-token}]}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: shop, namespace: red}
spec:
  hosts: [shop.example.com]
  gateways: [infra/public]
  http:
    - name: staff
      match: [{headers: {"@request.auth.claims.sub": {regex: .+}}}]
      route: [{destination: {host: admin}}]
    - {name: visitors, route: [{destination: {host: app}}]}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: staff, namespace: red}
spec:
  targetRef: {group: networking.istio.io, kind: VirtualService, name: shop, sectionName: staff}
  rules:
    authentication: {keys: {apiKey: {selector: {matchLabels: {app: scenario}}}}}
    response: {success: {headers: {x-policy: {plain: {value: staff}}}}}
