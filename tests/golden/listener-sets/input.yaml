# Policies on a Gateway, a set and one of its listeners; sets that clash or are not allowed; a Tenant's own listener.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: gw, namespace: infra}
spec:
  gatewayClassName: istio
  allowedListeners:
    namespaces:
      from: Selector
      selector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [infra, a, b]}]}
  listeners:
    - {name: main, port: 80, protocol: HTTP, hostname: main.example.com}
    - {name: database, port: 5432, protocol: TCP}
---
apiVersion: gateway.networking.k8s.io/v1
kind: ListenerSet
metadata: {name: older, namespace: a, creationTimestamp: "2030-01-01T00:00:00Z"}
spec:
  parentRef: {name: gw, namespace: infra}
  listeners:
    - {name: one, port: 80, protocol: HTTP, hostname: one.example.com}
    - {name: two, port: 80, protocol: HTTP, hostname: two.example.com}
---
apiVersion: gateway.networking.k8s.io/v1
kind: ListenerSet
metadata: {name: newer, namespace: b, creationTimestamp: "2030-01-02T00:00:00Z"}
spec:
  parentRef: {name: gw, namespace: infra}
  listeners:
    - {name: one, port: 80, protocol: HTTP, hostname: one.example.com}
    - {name: three, port: 80, protocol: HTTP, hostname: three.example.com}
    - {name: four, port: 5432, protocol: HTTP, hostname: four.example.com}
---
apiVersion: gateway.networking.k8s.io/v1
kind: ListenerSet
metadata: {name: stranger, namespace: c, creationTimestamp: "2030-01-01T00:00:00Z"}
spec:
  parentRef: {name: gw, namespace: infra}
  listeners:
    - {name: five, port: 80, protocol: HTTP, hostname: five.example.com}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: older, namespace: a}
spec:
  parentRefs: [{kind: ListenerSet, name: older}]
  rules:
    - matches: [{path: {value: /}}]
      backendRefs: [{name: older, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: newer, namespace: b}
spec:
  parentRefs: [{kind: ListenerSet, name: newer}]
  rules:
    - matches: [{path: {value: /}}]
      backendRefs: [{name: newer, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: stranger, namespace: c}
spec:
  parentRefs: [{kind: ListenerSet, name: stranger}]
  rules:
    - matches: [{path: {value: /}}]
      backendRefs: [{name: stranger, port: 80}]
---
apiVersion: postern.dev/v1alpha1
kind: Tenant
metadata: {name: red, creationTimestamp: "2030-01-01T00:00:00Z"}
spec:
  namespaces: [red-web]
  listeners:
    - {gateway: {namespace: infra, name: gw}, hostname: "*.red.example.com", port: 80}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: web, namespace: red-web}
spec:
  parentRefs: [{kind: ListenerSet, name: gw-red, namespace: infra}]
  rules:
    - matches: [{path: {value: /web}}]
      backendRefs: [{name: web, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: intruder, namespace: b}
spec:
  parentRefs: [{kind: ListenerSet, name: gw-red, namespace: infra}]
  rules:
    - matches: [{path: {value: /intruder}}]
      backendRefs: [{name: intruder, port: 80}]
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: gateway, namespace: infra}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: gw}
  defaults:
    strategy: merge
    rules: {response: {success: {headers: {x-gateway: {plain: {value: "1"}}}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: set, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: ListenerSet, name: older}
  defaults:
    strategy: merge
    rules: {response: {success: {headers: {x-set: {plain: {value: "1"}}}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: listener, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: ListenerSet, name: older, sectionName: two}
  defaults:
    rules: {response: {success: {headers: {x-listener: {plain: {value: "1"}}}}}}
