# Istio's JWT filter runs after Postern, sets `x-tier` from a claim, and has Envoy pick the route again.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: gw, namespace: infra}
spec:
  gatewayClassName: istio
  listeners:
    - {name: http, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}
---
apiVersion: security.istio.io/v1
kind: RequestAuthentication
metadata: {name: tiers, namespace: infra}
spec:
  targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: gw}]
  jwtRules:
    - issuer: https://issuer.example.com
      jwks: '$JWKS'
      fromHeaders: [{name: x-token}]
      outputClaimToHeaders: [{header: x-tier, claim: tier}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shop, namespace: red}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  hostnames: ["shop.example.com"]
  rules:
    - {name: gold, matches: [{headers: [{name: x-tier, value: gold}]}], backendRefs: [{name: admin, port: 80}]}
    - {backendRefs: [{name: app, port: 80}]}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: shop, namespace: red}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: shop, sectionName: gold}
  rules:
    authentication: {keys: {apiKey: {selector: {matchLabels: {app: scenario}}}}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: gold, namespace: red}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  hostnames: ["gold.example.com"]
  rules:
    - {matches: [{headers: [{name: x-tier, value: gold}]}], backendRefs: [{name: admin, port: 80}]}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: gold, namespace: red}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: gold}
  rules:
    authentication: {keys: {apiKey: {selector: {matchLabels: {app: scenario}}}}}
