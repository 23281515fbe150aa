# Red grants blue its Service `admin`, and allows green everything. Istio itself checks none of these ways in.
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
spec: {namespaces: [red], allowFrom: [green]}
---
apiVersion: postern.dev/v1alpha1
kind: Tenant
metadata: {name: blue}
spec: {namespaces: [blue]}
---
apiVersion: postern.dev/v1alpha1
kind: Tenant
metadata: {name: green}
spec: {namespaces: [green]}
---
apiVersion: gateway.networking.k8s.io/v1beta1
kind: ReferenceGrant
metadata: {name: for-blue, namespace: red}
spec:
  from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: blue}]
  to: [{group: "", kind: Service, name: admin}]
---
apiVersion: v1
kind: Service
metadata: {name: alias, namespace: blue}
spec: {type: ExternalName, externalName: app.red.svc.cluster.local, ports: [{name: http, port: 80}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: www, namespace: blue}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  hostnames: ["www.blue.example.com"]
  rules:
    - {matches: [{path: {value: /hostname}}], backendRefs: [{group: networking.istio.io, kind: Hostname, name: app.red.svc.cluster.local, port: 80}]}
    - {matches: [{path: {value: /alias}}], backendRefs: [{name: alias, port: 80}]}
    - {matches: [{path: {value: /mirror}}], filters: [{type: RequestMirror, requestMirror: {backendRef: {group: networking.istio.io, kind: Hostname, name: app.red.svc.cluster.local, port: 80}}}], backendRefs: [{name: app, port: 80}]}
    - {matches: [{path: {value: /split}}], backendRefs: [{name: app, port: 80}, {group: networking.istio.io, kind: Hostname, name: app.red.svc.cluster.local, port: 80}]}
    - {matches: [{path: {value: /granted}}], backendRefs: [{group: networking.istio.io, kind: Hostname, name: admin.red.svc.cluster.local, port: 80}]}
    - {backendRefs: [{name: app, port: 80}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: www, namespace: green}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  hostnames: ["green.example.com"]
  rules:
    - {backendRefs: [{group: networking.istio.io, kind: Hostname, name: app.red.svc.cluster.local, port: 80}]}
