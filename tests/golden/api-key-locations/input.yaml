# Each place for a key, and which Secrets count.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: api, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /api}}]
      backendRefs: [{name: api, port: 80}]
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: api, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: api}
  rules:
    authentication:
      prefix: {apiKey: {selector: {matchLabels: {app: shop}, matchExpressions: [{key: state, operator: NotIn, values: [suspended]}]}}, credentials: {authorizationHeader: {prefix: APIKEY}}}
      header: {apiKey: {selector: {matchLabels: {app: shop}, matchExpressions: [{key: state, operator: NotIn, values: [suspended]}]}}, credentials: {customHeader: {name: X-Key}}}
      query: {apiKey: {selector: {matchLabels: {app: shop}, matchExpressions: [{key: state, operator: NotIn, values: [suspended]}]}}, credentials: {queryString: {name: key}}}
      cookie: {apiKey: {selector: {matchLabels: {app: shop}, matchExpressions: [{key: state, operator: NotIn, values: [suspended]}]}}, credentials: {cookie: {name: key}}}
    response:
      success:
        headers:
          x-user: {plain: {selector: auth.identity.metadata.name}}
          x-team: {plain: {expression: "has(auth.identity.metadata.annotations.team) ? auth.identity.metadata.annotations.team : 'none'"}}
---
apiVersion: v1
kind: Secret
metadata: {name: alice, namespace: a, labels: {app: shop}, annotations: {team: red, unread: x}}
stringData: {api_key: a/1+}
---
apiVersion: v1
kind: Secret
metadata: {name: bob, namespace: a, labels: {app: shop}}
data: {api_key: Ym9iLWtleQ==}
---
apiVersion: v1
kind: Secret
metadata: {name: carol, namespace: a, labels: {app: shop, state: suspended}}
stringData: {api_key: carol-key}
---
apiVersion: v1
kind: Secret
metadata: {name: dave, namespace: b, labels: {app: shop}}
stringData: {api_key: dave-key}
---
apiVersion: v1
kind: Secret
metadata: {name: empty, namespace: a, labels: {app: shop}}
stringData: {api_key: ""}
