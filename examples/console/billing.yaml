apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: invoices, namespace: billing}
spec:
  parentRefs: [{name: public, namespace: infra}]
  hostnames: [billing.example.com]
  rules:
    - name: invoices
      matches: [{path: {value: /invoices}}]
      backendRefs: [{name: invoices, port: 80}]
---
# `reqest` is misspelt on purpose, so that the console has a closed route to show.
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: read-only, namespace: billing}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: invoices}
  rules:
    authorization:
      reads:
        patternMatching:
          patterns: [{predicate: reqest.method == 'GET'}]
