# Patterns, `when` at each level, and replies of the policy's own. An erroring `when` never skips a check,
# and never opens a way in.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: docs, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /docs}}]
      backendRefs: [{name: docs, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: gated, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /gated}}]
      backendRefs: [{name: gated, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: mixed, namespace: a}
spec:
  parentRefs: [{name: gw, namespace: infra}]
  rules:
    - matches: [{path: {value: /mixed}}]
      backendRefs: [{name: mixed, port: 80}]
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: docs, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: docs}
  patterns:
    gold-editor:
      allOf:
        - {selector: auth.identity.access.roles, operator: incl, value: editor}
        - {selector: auth.identity.tier, operator: eq, value: gold}
  rules:
    authentication:
      users: {jwt: {jwks: $JWKS}}
      internal: {anonymous: {}, when: [{predicate: "request.headers['x-internal'] == 'yes'"}]}
    authorization:
      writers:
        when: [{selector: context.request.http.method, operator: neq, value: GET}]
        patternMatching:
          patterns: [{any: [{patternRef: gold-editor}, {predicate: auth.identity.sub == 'root'}]}]
      drafts:
        when: [{predicate: "request.url_path == '/docs/drafts' && request.headers['x-view'] != 'public'"}]
        patternMatching:
          patterns: [{predicate: auth.identity.tier == 'gold'}]
    response:
      unauthenticated:
        code: 302
        headers: {Location: {selector: "https://login.example.com/?next={request.url_path}"}}
      unauthorized:
        code: 404
        message: {value: nothing here}
        headers: {content-type: {value: application/json}}
        body: {value: {error: not found}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: gated, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: gated}
  when: [{predicate: "request.headers['x-public'] != 'yes'"}]
  rules: {authentication: {users: {jwt: {jwks: $JWKS}}}}
---
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: mixed, namespace: a}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: mixed}
  rules:
    authentication:
      anyone: {anonymous: {}}
      proxy: {plain: {selector: request.headers.x-remote-user}}
      users: {jwt: {jwks: $JWKS}}
    response: {success: {headers: {x-who: {plain: {expression: "auth.identity == 'ann' ? 'ann' : auth.identity.?sub.orValue('nobody')"}}}}}
