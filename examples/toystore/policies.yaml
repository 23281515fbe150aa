# Every request to the route needs an API key. The backend is told whose it is.
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata:
  name: api-keys
  namespace: toystore
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: toystore}
  defaults:
    strategy: merge
    rules:
      authentication:
        customers:
          apiKey:
            selector:
              matchLabels: {app: toystore}
          credentials:
            authorizationHeader: {prefix: APIKEY}
      response:
        success:
          headers:
            x-user:
              plain: {expression: auth.identity.metadata.name}
---
# The admin rule adds a check of its own to that.
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata:
  name: admins
  namespace: toystore
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: toystore, sectionName: admin}
  rules:
    authorization:
      admins-only:
        patternMatching:
          patterns:
            - predicate: auth.identity.metadata.labels.role == 'admin'
---
# Each key may make three requests a minute.
apiVersion: postern.dev/v1alpha1
kind: RateLimitPolicy
metadata:
  name: fair-use
  namespace: toystore
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: toystore}
  limits:
    per-user:
      rates:
        - {limit: 3, window: 1m}
      counters:
        - expression: auth.identity.metadata.name
