# Every page needs a login, and /admin needs the group `admins` too. The backend is told who the user is.
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata: {name: dashboard, namespace: office}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: dashboard}
  rules:
    authentication:
      staff:
        oidc:
          issuerUrl: http://127.0.0.1:9400
          clientRef: {name: dashboard-client}
          scopes: [email, groups]
    subject: {expression: auth.identity.email}
    authorization:
      admins:
        when: [{predicate: "request.url_path.startsWith('/admin')"}]
        patternMatching:
          patterns: [{predicate: "'admins' in auth.identity.?groups.orValue([])"}]
    response:
      success:
        headers:
          x-user: {plain: {expression: auth.identity.email}}
---
# For the demo only. A real provider gives you these when you register the client.
apiVersion: v1
kind: Secret
metadata: {name: dashboard-client, namespace: office}
stringData: {clientID: dashboard, clientSecret: demo-client-secret}
