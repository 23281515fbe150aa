# Every request to the route needs an API key. The backend is told whose key it is.
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata:
  name: orders
  namespace: shop
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: orders}
  rules:
    authentication:
      customers:
        apiKey:
          selector:
            matchLabels: {api: orders}
    response:
      success:
        headers:
          x-user:
            plain: {expression: auth.identity.metadata.name}
---
# Each key may make two requests a minute.
apiVersion: postern.dev/v1alpha1
kind: RateLimitPolicy
metadata:
  name: orders
  namespace: shop
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: orders}
  limits:
    per-key:
      rates:
        - {limit: 2, window: 1m}
      counters:
        - expression: auth.identity.metadata.name
