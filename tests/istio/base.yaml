# What every scenario has. A namespace's key is its name.
apiVersion: v1
kind: Namespace
metadata: {name: red}
---
apiVersion: v1
kind: Namespace
metadata: {name: blue}
---
apiVersion: v1
kind: Namespace
metadata: {name: green}
---
apiVersion: v1
kind: Service
metadata: {name: app, namespace: red}
spec: {ports: [{name: http, port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: admin, namespace: red}
spec: {ports: [{name: http, port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: app, namespace: blue}
spec: {ports: [{name: http, port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: app, namespace: green}
spec: {ports: [{name: http, port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: orders, namespace: a}
spec: {ports: [{name: http, port: 80}]}
---
apiVersion: v1
kind: Secret
metadata: {name: key, namespace: infra, labels: {app: scenario}}
stringData: {api_key: infra}
---
apiVersion: v1
kind: Secret
metadata: {name: key, namespace: red, labels: {app: scenario}}
stringData: {api_key: red}
---
apiVersion: v1
kind: Secret
metadata: {name: key, namespace: blue, labels: {app: scenario}}
stringData: {api_key: blue}
