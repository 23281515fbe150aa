# A rule named after another tenant's gets its own policy, and so do two that honestly share a name.
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: everyone, namespace: infra}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: gw}
  rules: {authentication: {keys: {apiKey: {selector: {matchLabels: {app: shop}}}}}}
---
apiVersion: v1
kind: Secret
metadata: {name: alice, namespace: infra, labels: {app: shop}}
stringData: {api_key: key}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: status, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /status}}]
      backendRefs: [{name: status, port: 80}]
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: status, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: status}
  rules: {authentication: {public: {anonymous: {}}}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: grab, namespace: evil}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /grab}}]
      name: a.status.0
      backendRefs: [{name: grab, port: 80}]
    - matches: [{path: {value: /status/mine}}]
      name: a.status.0
      backendRefs: [{name: grab, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: wide, namespace: b}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /shop}}]
      name: default
      backendRefs: [{name: wide, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: narrow, namespace: c}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /shop/help}}]
      name: default
      backendRefs: [{name: narrow, port: 80}]
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: narrow, namespace: c}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: narrow}
  rules: {authentication: {public: {anonymous: {}}}}
