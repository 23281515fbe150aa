apiVersion: postern.dev/v1alpha1
kind: Tenant
metadata: {name: red}
spec:
  namespaces: [red-web, red-jobs]
  hostnames: ["*.red-web.svc.cluster.local", "*.red-jobs.svc.cluster.local"]
  networkPolicy: {sharedNamespaces: [istio-system, knative-serving]}
---
apiVersion: postern.dev/v1alpha1
kind: Tenant
metadata: {name: blue}
spec:
  namespaces: [blue]
  hostnames: ["*.blue.svc.cluster.local"]
  networkPolicy: {sharedNamespaces: [istio-system, knative-serving]}
