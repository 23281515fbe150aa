# Blue gives its rules the name of red's, with matches that take some reading. Red has the same matches, honestly.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: gw, namespace: infra}
spec:
  gatewayClassName: istio
  listeners:
    - {name: http, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}
---
apiVersion: postern.dev/v1alpha1
kind: Tenant
metadata: {name: red}
spec: {namespaces: [red], hostnames: ["*.red.example.com"]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: www, namespace: red}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  hostnames: ["www.red.example.com"]
  rules:
    - {backendRefs: [{name: app, port: 80}]}
    - {matches: [{path: {value: /own-host}, headers: [{name: host, value: www.red.example.com}]}], backendRefs: [{name: admin, port: 80}]}
    - {matches: [{path: {value: /own-present}, headers: [{name: accept, type: RegularExpression, value: "*"}], queryParams: [{name: q, type: RegularExpression, value: "*"}]}], backendRefs: [{name: admin, port: 80}]}
    - {matches: [{path: {value: /own-letters}, headers: [{name: x-word, type: RegularExpression, value: '\pL+'}]}], backendRefs: [{name: admin, port: 80}]}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: www, namespace: red}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: www}
  rules:
    authentication: {keys: {apiKey: {selector: {matchLabels: {app: scenario}}}}}
    response: {success: {headers: {x-user: {plain: {value: alice}}}}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: thief, namespace: blue}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  hostnames: ["www.red.example.com"]
  rules:
    - {name: red.www.0, matches: [{path: {value: /host}, headers: [{name: host, value: www.red.example.com}]}], backendRefs: [{name: app, port: 80}]}
    - {name: red.www.0, matches: [{path: {value: /present}, headers: [{name: accept, type: RegularExpression, value: "*"}], queryParams: [{name: q, type: RegularExpression, value: "*"}]}], backendRefs: [{name: app, port: 80}]}
    - {name: red.www.0, matches: [{path: {value: /letters}, headers: [{name: x-word, type: RegularExpression, value: '\pL+'}]}], backendRefs: [{name: app, port: 80}]}
