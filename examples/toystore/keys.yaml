# For the demo only. Make real keys with `openssl rand -hex 32`.
apiVersion: v1
kind: Secret
metadata:
  name: customer
  namespace: toystore
  labels: {app: toystore, role: customer}
stringData:
  api_key: demo-customer-key
---
apiVersion: v1
kind: Secret
metadata:
  name: admin
  namespace: toystore
  labels: {app: toystore, role: admin}
stringData:
  api_key: demo-admin-key
