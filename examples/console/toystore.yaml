apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: toystore, namespace: toystore}
spec:
  parentRefs: [{name: public, namespace: infra}]
  hostnames: [toys.example.com]
  rules:
    - name: toys
      matches: [{path: {value: /toys}}]
      backendRefs: [{name: toystore, port: 80}]
    - name: admin
      matches: [{path: {value: /admin}}]
      backendRefs: [{name: toystore, port: 80}]
---
# No policy covers this route, which the console shows.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: status, namespace: toystore}
spec:
  parentRefs: [{name: public, namespace: infra}]
  hostnames: [toys.example.com]
  rules:
    - name: status
      matches: [{path: {value: /status}}]
      backendRefs: [{name: status, port: 80}]
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: api-keys, namespace: toystore}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: toystore}
  rules:
    authentication:
      customers:
        apiKey: {selector: {matchLabels: {app: toystore}}}
    authorization:
      admins-only:
        when: [{predicate: "request.url_path.startsWith('/admin')"}]
        patternMatching:
          patterns: [{predicate: auth.identity.metadata.labels.plan == 'staff'}]
---
apiVersion: postern.dev/v1alpha1
kind: RateLimitPolicy
metadata: {name: fair-use, namespace: toystore}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: toystore}
  limits:
    per-customer:
      rates: [{limit: 50, window: 1h}]
      counters: [{expression: auth.identity.metadata.name}]
---
# For the demo only. `postern keys issue` makes real keys.
apiVersion: v1
kind: Secret
metadata: {name: acme, namespace: toystore, labels: {app: toystore, plan: pro}}
stringData: {api_key: demo-acme-key}
---
apiVersion: v1
kind: Secret
metadata: {name: globex, namespace: toystore, labels: {app: toystore, plan: free}}
stringData: {api_key: demo-globex-key}
---
apiVersion: v1
kind: Secret
metadata: {name: back-office, namespace: toystore, labels: {app: toystore, plan: staff}}
stringData: {api_key: demo-staff-key}
