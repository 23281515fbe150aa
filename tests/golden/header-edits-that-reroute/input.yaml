# Envoy picks a route again after a header edit, so a request whose rule would change is refused.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: public, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /api}}]
      backendRefs: [{name: public, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: staff, namespace: b}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /api}, headers: [{name: X-Role, value: staff}]}]
      backendRefs: [{name: staff, port: 80}]
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: public, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: public}
  rules: {response: {success: {headers: {x-role: {plain: {selector: request.headers.x-wish}}}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: staff, namespace: b}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: staff}
  rules: {authentication: {keys: {apiKey: {selector: {matchLabels: {app: shop}}}}}}
---
apiVersion: v1
kind: Secret
metadata: {name: alice, namespace: b, labels: {app: shop}}
stringData: {api_key: key}
