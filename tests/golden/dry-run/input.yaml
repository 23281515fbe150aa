# A dry run refuses nothing, edits nothing, and displaces nothing.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: open, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /open}}]
      backendRefs: [{name: open, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: closed, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /closed}}]
      backendRefs: [{name: closed, port: 80}]
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: trial, namespace: infra}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: gw}
  mode: DryRun
  overrides:
    rules: {authentication: {public: {anonymous: {}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: closed, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: closed}
  rules: {authentication: {keys: {apiKey: {selector: {matchLabels: {app: shop}}}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: relax, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: closed, sectionName: rule-1}
  mode: DryRun
  rules: {authentication: {public: {anonymous: {}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: open, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: open}
  mode: DryRun
  rules: {response: {success: {headers: {x-user: {plain: {value: trial}}}}}}
---
apiVersion: postern.dev/v1alpha1
kind: RateLimitPolicy
metadata: {name: open, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: open}
  mode: DryRun
  limits: {none: {rates: [{limit: 0, window: 1h}]}}
---
apiVersion: postern.dev/v1alpha1
kind: IsolationPolicy
metadata: {name: open, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: open}
  mode: DryRun
  identify: [{mtls: {}}]
---
apiVersion: v1
kind: Secret
metadata: {name: alice, namespace: a, labels: {app: shop}}
stringData: {api_key: key}
