# The Gateway's owner says that only a balancer can connect.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: gw, namespace: infra, annotations: {postern.dev/proxy-protocol: trusted, proxy.istio.io/config: '{"gatewayTopology": {"proxyProtocol": {}}}'}}
spec:
  gatewayClassName: istio
  listeners:
    - {name: http, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: inner, namespace: red}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  hostnames: ["inner.example.com"]
  rules:
    - {backendRefs: [{name: app, port: 80}]}
---
apiVersion: postern.dev/v1alpha1
kind: IsolationPolicy
metadata: {name: inner, namespace: red}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: inner}
  identify: [{podAddress: {}}]
---
apiVersion: v1
kind: Pod
metadata: {name: caller, namespace: red}
spec: {containers: [{name: app, image: app}]}
status: {phase: Running, podIP: 10.99.2.7}
