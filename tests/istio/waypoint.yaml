# A waypoint for the namespaces red and blue, which are Tenants. It is added to base.yaml.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: waypoint, namespace: infra}
spec:
  gatewayClassName: istio-waypoint
  listeners:
    - {name: mesh, port: 15008, protocol: HBONE, allowedRoutes: {namespaces: {from: All}}}
---
apiVersion: v1
kind: Namespace
metadata:
  name: red
  labels: {istio.io/use-waypoint: waypoint, istio.io/use-waypoint-namespace: infra}
---
apiVersion: v1
kind: Namespace
metadata:
  name: blue
  labels: {istio.io/use-waypoint: waypoint, istio.io/use-waypoint-namespace: infra}
---
apiVersion: postern.dev/v1alpha1
kind: Tenant
metadata: {name: red}
spec: {namespaces: [red]}
---
apiVersion: postern.dev/v1alpha1
kind: Tenant
metadata: {name: blue}
spec: {namespaces: [blue]}
---
apiVersion: postern.dev/v1alpha1
kind: IsolationPolicy
metadata: {name: tenants, namespace: infra}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: waypoint}
  overrides: {identify: [{mtls: {}}]}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: admin, namespace: red}
spec:
  targetRef: {group: "", kind: Service, name: admin}
  rules:
    authentication: {keys: {apiKey: {selector: {matchLabels: {app: scenario}}}}}
    response: {success: {headers: {x-policy: {plain: {value: admin}}}}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: app, namespace: red}
spec:
  parentRefs: [{group: "", kind: Service, name: app, port: 80}]
  rules:
    - {name: reports, matches: [{path: {value: /reports}}], backendRefs: [{name: app, port: 80}]}
    - {name: office, matches: [{path: {value: /office}}], backendRefs: [{name: app, port: 80}]}
    - {name: rest, backendRefs: [{name: app, port: 80}]}
---
apiVersion: postern.dev/v1alpha1
kind: RateLimitPolicy
metadata: {name: reports, namespace: red}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: app, sectionName: reports}
  limits: {all: {rates: [{limit: 2, window: 1h}]}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: office, namespace: red}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: app, sectionName: office}
  rules:
    authorization: {office: {patternMatching: {patterns: [{predicate: source.ip == "192.0.2.1"}]}}}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: app, namespace: blue}
spec:
  hosts: [app]
  http:
    - {match: [{uri: {prefix: /theirs}}], route: [{destination: {host: admin.red.svc.cluster.local}}]}
    - {route: [{destination: {host: app}}]}
