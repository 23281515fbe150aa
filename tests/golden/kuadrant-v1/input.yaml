# Secrets are in Kuadrant's namespace, and limits that do not read `auth` come before it.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: users, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /users}}]
      backendRefs: [{name: users, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: early, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /early}}]
      backendRefs: [{name: early, port: 80}]
---
apiVersion: kuadrant.io/v1
kind: AuthPolicy
metadata: {name: users, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: users}
  rules:
    authentication: {keys: {apiKey: {selector: {matchLabels: {app: shop}}}, credentials: {}}}
    response: {success: {filters: {identity: {json: {properties: {userid: {selector: 'auth.identity.metadata.annotations.secret\.kuadrant\.io/user-id'}}}}}}}
---
apiVersion: kuadrant.io/v1
kind: RateLimitPolicy
metadata: {name: users, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: users}
  limits: {user: {rates: [{limit: 1, window: 1h}], counters: [{expression: auth.identity.userid}]}}
---
apiVersion: kuadrant.io/v1
kind: AuthPolicy
metadata: {name: early, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: early}
  rules: {authentication: {keys: {apiKey: {selector: {matchLabels: {app: shop}}}}}}
---
apiVersion: kuadrant.io/v1
kind: RateLimitPolicy
metadata: {name: early, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: early}
  limits: {all: {rates: [{limit: 1, window: 1h}]}}
---
apiVersion: v1
kind: Secret
metadata: {name: one, namespace: kuadrant-system, labels: {app: shop}, annotations: {secret.kuadrant.io/user-id: alice}}
stringData: {api_key: one}
---
apiVersion: v1
kind: Secret
metadata: {name: two, namespace: kuadrant-system, labels: {app: shop}, annotations: {secret.kuadrant.io/user-id: alice}}
stringData: {api_key: two}
---
apiVersion: v1
kind: Secret
metadata: {name: three, namespace: kuadrant-system, labels: {app: shop}, annotations: {secret.kuadrant.io/user-id: bob}}
stringData: {api_key: three}
---
apiVersion: v1
kind: Secret
metadata: {name: local, namespace: a, labels: {app: shop}}
stringData: {api_key: local}
