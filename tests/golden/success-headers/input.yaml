# Headers for the backend, of which a client's copy never survives.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: orders, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /orders}}]
      backendRefs: [{name: orders, port: 80}]
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: orders, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: orders}
  when:
    - predicate: request.url_path != '/orders/health'
  rules:
    authentication:
      users:
        jwt: {jwks: $JWKS}
        defaults: {tier: {value: free}}
        overrides: {login: {selector: "user:{auth.identity.sub}"}}
    response:
      success:
        headers:
          x-roles: {plain: {selector: auth.identity.access.roles}}
          user: {key: X-User, plain: {expression: auth.identity.sub}}
          x-gold: {plain: {value: true}, when: [{predicate: auth.identity.tier == 'gold'}]}
          x-who: {json: {properties: {login: {selector: auth.identity.login}, tier: {selector: auth.identity.tier}, none: {expression: auth.identity.none}}}}
