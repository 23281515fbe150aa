# Secrets are beside the policy, a Gateway's limit is shared by its routes, and a second policy on a target
# conflicts.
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
metadata: {name: one, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /one}}]
      backendRefs: [{name: one, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: two, namespace: b}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /two}}]
      backendRefs: [{name: two, port: 80}]
---
apiVersion: kuadrant.io/v1beta2
kind: AuthPolicy
metadata: {name: users, namespace: a, creationTimestamp: "2030-01-01T00:00:00Z"}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: users}
  patterns:
    private: [{selector: request.url_path, operator: neq, value: /users/ping}]
  when: [{patternRef: private}]
  rules:
    authentication: {keys: {apiKey: {selector: {matchLabels: {app: shop}}}}}
    response: {success: {dynamicMetadata: {identity: {json: {properties: {userid: {selector: 'auth.identity.metadata.annotations.secret\.kuadrant\.io/user-id'}}}}}}}
---
apiVersion: kuadrant.io/v1beta2
kind: AuthPolicy
metadata: {name: second, namespace: a, creationTimestamp: "2030-01-02T00:00:00Z"}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: users}
  rules: {authentication: {public: {anonymous: {}}}}
---
apiVersion: kuadrant.io/v1beta2
kind: RateLimitPolicy
metadata: {name: users, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: users}
  limits:
    user:
      rates: [{limit: 1, duration: 1, unit: day}]
      counters: ['metadata.filter_metadata.envoy\.filters\.http\.ext_authz.identity.userid']
      when: [{selector: 'metadata.filter_metadata.envoy\.filters\.http\.ext_authz.identity.userid', operator: startswith, value: al}]
---
apiVersion: kuadrant.io/v1beta2
kind: RateLimitPolicy
metadata: {name: all, namespace: infra}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: gw}
  limits: {all: {rates: [{limit: 2, duration: 30, unit: minute}]}}
---
apiVersion: v1
kind: Secret
metadata: {name: one, namespace: a, labels: {app: shop}, annotations: {secret.kuadrant.io/user-id: alice}}
stringData: {api_key: one}
---
apiVersion: v1
kind: Secret
metadata: {name: two, namespace: a, labels: {app: shop}, annotations: {secret.kuadrant.io/user-id: bob}}
stringData: {api_key: two}
