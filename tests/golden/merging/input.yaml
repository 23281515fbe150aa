# The worked examples of merging. Each listener has one; a rule is a header, whose value says which level's
# survived.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: gw, namespace: infra}
spec:
  listeners:
    - {name: bare, hostname: bare.test, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}
    - {name: merge-defaults, hostname: merge-defaults.test, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}
    - {name: atomic-overrides, hostname: atomic-overrides.test, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}
    - {name: merge-overrides, hostname: merge-overrides.test, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}
    - {name: lower-merges, hostname: lower-merges.test, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}
    - {name: levels, hostname: levels.test, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}
    - {name: ages, hostname: ages.test, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: site, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra, sectionName: bare}, {name: gw, namespace: infra, sectionName: merge-defaults}, {name: gw, namespace: infra, sectionName: atomic-overrides}, {name: gw, namespace: infra, sectionName: merge-overrides}]
  rules:
    - matches: [{path: {value: /}}]
      backendRefs: [{name: site, port: 80}]
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: site, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: site}
  rules: {response: {success: {headers: {x-b: {plain: {value: route}}, x-c: {plain: {value: route}}}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: bare, namespace: infra}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: gw, sectionName: bare}
  rules: {response: {success: {headers: {x-a: {plain: {value: upper}}, x-b: {plain: {value: upper}}}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: merge-defaults, namespace: infra}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: gw, sectionName: merge-defaults}
  defaults:
    strategy: merge
    rules: {response: {success: {headers: {x-a: {plain: {value: upper}}, x-b: {plain: {value: upper}}}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: atomic-overrides, namespace: infra}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: gw, sectionName: atomic-overrides}
  overrides:
    strategy: atomic
    rules: {response: {success: {headers: {x-a: {plain: {value: upper}}, x-b: {plain: {value: upper}}}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: merge-overrides, namespace: infra}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: gw, sectionName: merge-overrides}
  overrides:
    strategy: merge
    rules: {response: {success: {headers: {x-a: {plain: {value: upper}}, x-b: {plain: {value: upper}}}}}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: lower, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra, sectionName: lower-merges}]
  rules:
    - matches: [{path: {value: /}}]
      backendRefs: [{name: lower, port: 80}]
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: lower-merges, namespace: infra}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: gw, sectionName: lower-merges}
  rules: {response: {success: {headers: {x-a: {plain: {value: upper}}}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: lower, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: lower}
  defaults:
    strategy: merge
    rules: {response: {success: {headers: {x-c: {plain: {value: route}}}}}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: levels, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra, sectionName: levels}]
  rules:
    - matches: [{path: {value: /}}]
      backendRefs: [{name: levels, port: 80}]
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: levels-1, namespace: infra}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: gw, sectionName: levels}
  overrides:
    strategy: merge
    rules: {response: {success: {headers: {x-a: {plain: {value: upper}}}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: levels-2, namespace: infra}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: gw, sectionName: levels}
  rules: {response: {success: {headers: {x-b: {plain: {value: listener}}}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: levels, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: levels}
  defaults:
    strategy: merge
    rules: {response: {success: {headers: {x-b: {plain: {value: route}}}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: levels-rule, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: levels, sectionName: rule-1}
  rules: {response: {success: {headers: {x-c: {plain: {value: rule}}}}}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: ages, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra, sectionName: ages}]
  rules:
    - matches: [{path: {value: /atomic}}]
      backendRefs: [{name: ages, port: 80}]
    - matches: [{path: {value: /merge}}]
      backendRefs: [{name: ages, port: 80}]
    - matches: [{path: {value: /override}}]
      backendRefs: [{name: ages, port: 80}]
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: z-older-1, namespace: a, creationTimestamp: "2030-01-01T00:00:00Z"}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: ages, sectionName: rule-1}
  rules: {response: {success: {headers: {x-a: {plain: {value: older}}}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: newer-1, namespace: a, creationTimestamp: "2030-01-02T00:00:00Z"}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: ages, sectionName: rule-1}
  rules: {response: {success: {headers: {x-b: {plain: {value: newer}}}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: z-older-2, namespace: a, creationTimestamp: "2030-01-01T00:00:00Z"}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: ages, sectionName: rule-2}
  defaults:
    strategy: merge
    rules: {response: {success: {headers: {x-a: {plain: {value: older}}}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: newer-2, namespace: a, creationTimestamp: "2030-01-02T00:00:00Z"}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: ages, sectionName: rule-2}
  rules: {response: {success: {headers: {x-b: {plain: {value: newer}}}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: z-older-3, namespace: a, creationTimestamp: "2030-01-01T00:00:00Z"}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: ages, sectionName: rule-3}
  overrides:
    strategy: atomic
    rules: {response: {success: {headers: {x-a: {plain: {value: older}}}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: newer-3, namespace: a, creationTimestamp: "2030-01-02T00:00:00Z"}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: ages, sectionName: rule-3}
  overrides:
    strategy: atomic
    rules: {response: {success: {headers: {x-b: {plain: {value: newer}}}}}}
