# Which listeners take which routes, and a regex that a catch-all hides.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: gw, namespace: infra}
spec:
  listeners:
    - {name: own, port: 80, protocol: HTTP}
    - {name: labelled, port: 81, protocol: HTTP, allowedRoutes: {namespaces: {from: Selector, selector: {matchLabels: {edge: "true"}}}}}
    - {name: grpc-only, port: 82, protocol: HTTP, allowedRoutes: {namespaces: {from: All}, kinds: [{kind: GRPCRoute}]}}
    - {name: raw, port: 83, protocol: TCP}
---
apiVersion: v1
kind: Namespace
metadata: {name: a, labels: {edge: "true"}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: labelled, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /labelled}}]
      backendRefs: [{name: labelled, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: stranger, namespace: b}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /stranger}}]
      backendRefs: [{name: stranger, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: local, namespace: infra}
spec:
  parentRefs: [{name: gw, port: 80}]
  rules:
    - matches: [{path: {type: RegularExpression, value: "/items/[0-9]+"}, queryParams: [{name: v, value: "2"}]}]
      backendRefs: [{name: local, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: hidden, namespace: infra}
spec:
  parentRefs: [{name: gw, sectionName: own}]
  hostnames: [other.test]
  rules:
    - matches: [{path: {type: RegularExpression, value: "/admin.*"}}]
      backendRefs: [{name: hidden, port: 80}]
    - matches: [{path: {value: /}}]
      backendRefs: [{name: hidden, port: 80}]
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: local, namespace: infra}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: local}
  rules: {authentication: {keys: {apiKey: {selector: {matchLabels: {app: shop}}}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: listener, namespace: infra}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: gw, sectionName: labelled}
  rules: {authentication: {keys: {apiKey: {selector: {matchLabels: {app: shop}}}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: hidden, namespace: infra}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: hidden, sectionName: rule-1}
  rules: {authentication: {keys: {apiKey: {selector: {matchLabels: {app: shop}}}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: stranger, namespace: b}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: stranger}
  rules: {authentication: {public: {anonymous: {}}}}
---
apiVersion: v1
kind: Secret
metadata: {name: alice, namespace: infra, labels: {app: shop}}
stringData: {api_key: key}
