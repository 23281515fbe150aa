# An API key is a Secret with a label that a policy selects.
# This key is for trying Postern. Keep real keys out of version control.
apiVersion: v1
kind: Secret
metadata:
  name: alice
  namespace: shop
  labels:
    api: orders
stringData:
  api_key: GENERATED_KEY
