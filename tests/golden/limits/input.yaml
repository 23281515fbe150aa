# Counters, conditions, costs, and when a limit is charged.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: tiers, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /tiers}}]
      backendRefs: [{name: tiers, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: costly, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /costly}}]
      backendRefs: [{name: costly, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: login, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /login}}]
      backendRefs: [{name: login, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: header, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /header}}]
      backendRefs: [{name: header, port: 80}]
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: tiers, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: tiers}
  rules:
    authentication: {users: {jwt: {jwks: $JWKS}}}
    authorization: {reads: {patternMatching: {patterns: [{predicate: "request.method == 'GET'"}]}}}
    response: {success: {filters: {plan: {plain: {expression: "auth.identity.?tier.orValue('free')"}}}}}
---
apiVersion: postern.dev/v1alpha1
kind: RateLimitPolicy
metadata: {name: tiers, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: tiers}
  limits:
    free: {rates: [{limit: 1, window: 1h}], when: [{predicate: "auth.plan == 'free'"}], counters: [{expression: auth.identity.sub}]}
    gold: {rates: [{limit: 9, window: 1d}, {limit: 2, window: 1h30m}], when: [{predicate: "auth.plan == 'gold'"}]}
---
apiVersion: postern.dev/v1alpha1
kind: RateLimitPolicy
metadata: {name: costly, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: costly}
  limits: {units: {rates: [{limit: 10, window: 1h}], cost: "int(request.headers['x-units'])"}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: login, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: login}
  rules: {authentication: {users: {jwt: {jwks: $JWKS}}}}
---
apiVersion: postern.dev/v1alpha1
kind: RateLimitPolicy
metadata: {name: login, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: login}
  limits: {tries: {rates: [{limit: 2, window: 1h}], beforeAuth: true}}
---
apiVersion: postern.dev/v1alpha1
kind: RateLimitPolicy
metadata: {name: header, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: header}
  limits:
    user: {rates: [{limit: 1, window: 1h}], counters: [{expression: "request.headers['x-user']"}]}
    marked: {rates: [{limit: 3, window: 1h}], when: [{predicate: "request.headers['x-mark'] == 'a'"}]}
