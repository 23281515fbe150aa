# Both services are scaled to zero, so both routes lead to the one activator. A route's namespace decides
# whose it is, and its backend does not.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: reports, namespace: red-jobs}
spec:
  parentRefs: [{name: knative-local, namespace: istio-system}]
  hostnames: [reports.red-jobs.svc.cluster.local]
  rules:
    - backendRefs: [{name: activator-service, namespace: knative-serving, port: 80}]
      filters:
        - type: RequestHeaderModifier
          requestHeaderModifier:
            set:
              - {name: Knative-Serving-Namespace, value: red-jobs}
              - {name: Knative-Serving-Revision, value: reports-00001}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shop, namespace: blue}
spec:
  parentRefs: [{name: knative-local, namespace: istio-system}]
  hostnames: [shop.blue.svc.cluster.local]
  rules:
    - backendRefs: [{name: activator-service, namespace: knative-serving, port: 80}]
      filters:
        - type: RequestHeaderModifier
          requestHeaderModifier:
            set:
              - {name: Knative-Serving-Namespace, value: blue}
              - {name: Knative-Serving-Revision, value: shop-00001}
---
apiVersion: gateway.networking.k8s.io/v1beta1
kind: ReferenceGrant
metadata: {name: activator, namespace: knative-serving}
spec:
  from:
    - {group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: red-jobs}
    - {group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: blue}
  to: [{group: "", kind: Service, name: activator-service}]
