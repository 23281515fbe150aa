# kubectl applies files in the order of their names, and the namespace must come first.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
