# A broken auth or isolation policy closes its own routes, and no others. A broken limit leaves the rest in
# force.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: cel, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /cel}}]
      backendRefs: [{name: cel, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: unsupported, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /unsupported}}]
      backendRefs: [{name: unsupported, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: pattern, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /pattern}}]
      backendRefs: [{name: pattern, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: isolated, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /isolated}}]
      backendRefs: [{name: isolated, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: trial, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /trial}}]
      backendRefs: [{name: trial, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: limit, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /limit}}]
      backendRefs: [{name: limit, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: section, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /section}}]
      backendRefs: [{name: section, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: news, namespace: b}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /news}}]
      backendRefs: [{name: news, port: 80}]
---
apiVersion: postern.dev/v1alpha1
kind: RateLimitPolicy
metadata: {name: default, namespace: infra}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: gw}
  limits: {all: {rates: [{limit: 1, window: 1h}]}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: cel, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: cel}
  when: [{predicate: request.pth == "/"}]
  rules: {authentication: {public: {anonymous: {}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: unsupported, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: unsupported}
  rules: {authorization: {deny: {patternMatching: {patterns: [{predicate: request.raw_body == 1}]}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: pattern, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: pattern}
  rules: {authorization: {admins: {patternMatching: {patterns: [{patternRef: admin}]}}}}
---
apiVersion: postern.dev/v1alpha1
kind: IsolationPolicy
metadata: {name: isolated, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: isolated}
  identify: [{mtls: {}}]
  allow: {cidrs: [10.0.0.0/33]}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: trial, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: trial}
  mode: DryRun
  rules: {authorization: {deny: {patternMatching: {patterns: [{predicate: request.raw_body == 1}]}}}}
---
apiVersion: postern.dev/v1alpha1
kind: RateLimitPolicy
metadata: {name: limit, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: limit}
  limits: {all: {rates: [{limit: -1, window: 1h}]}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: section, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: section, sectionName: rule-2}
  rules: {authentication: {keys: {apiKey: {selector: {matchLabels: {app: shop}}}}}}
