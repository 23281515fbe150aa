# Each route tries another way round the Gateway's merge overrides.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: anonymous, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /anonymous}}]
      backendRefs: [{name: anonymous, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: off, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /off}}]
      backendRefs: [{name: off, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: preflight, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /preflight}}]
      backendRefs: [{name: preflight, port: 80}]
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
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: identity, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /identity}}]
      backendRefs: [{name: identity, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: stricter, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /stricter}}]
      backendRefs: [{name: stricter, port: 80}]
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: everyone, namespace: infra}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: gw}
  overrides:
    strategy: merge
    rules:
      authentication: {users: {jwt: {jwks: $JWKS}}}
      response: {success: {headers: {x-user: {plain: {selector: auth.identity.sub}}}}}
---
apiVersion: postern.dev/v1alpha1
kind: RateLimitPolicy
metadata: {name: cap, namespace: infra}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: gw}
  overrides:
    strategy: merge
    limits: {user: {rates: [{limit: 2, window: 1h}], counters: [{expression: auth.identity.sub}]}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: anonymous, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: anonymous}
  rules: {authentication: {public: {anonymous: {}, priority: -1}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: off, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: off}
  when: [{predicate: "false"}]
  rules: {authorization: {none: {patternMatching: {patterns: [{predicate: "false"}]}}}}
---
apiVersion: postern.dev/v1alpha1
kind: RateLimitPolicy
metadata: {name: off, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: off}
  when: [{predicate: "false"}]
  limits: {user: {rates: [{limit: 99, window: 1h}]}, other: {rates: [{limit: 99, window: 1h}]}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: preflight, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: preflight}
  allowPreflight: true
  rules: {authorization: {all: {patternMatching: {patterns: [{predicate: "true"}]}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: header, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: header}
  rules: {response: {success: {headers: {mine: {key: X-User, plain: {value: root}}}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: identity, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: identity}
  rules: {response: {success: {filters: {identity: {json: {properties: {sub: {expression: request.id}}}}}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: stricter, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: stricter}
  rules: {authorization: {gold: {patternMatching: {patterns: [{predicate: "auth.identity.tier == 'gold'"}]}}}}
