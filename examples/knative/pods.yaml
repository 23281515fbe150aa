# Stand-ins for callers, for `postern run -f examples/knative`. In a cluster, the controller watches the real ones.
#   curl --interface 127.0.0.2 -H 'host: reports.red-jobs.svc.cluster.local' 127.0.0.1:8080   # 200
#   curl --interface 127.0.0.3 -H 'host: reports.red-jobs.svc.cluster.local' 127.0.0.1:8080   # 403
apiVersion: v1
kind: Pod
metadata: {name: web, namespace: red-web}
status: {phase: Running, podIP: 127.0.0.2}
---
apiVersion: v1
kind: Pod
metadata: {name: client, namespace: blue}
status: {phase: Running, podIP: 127.0.0.3}
---
apiVersion: v1
kind: Pod
metadata: {name: prober, namespace: knative-serving}
status: {phase: Running, podIP: 127.0.0.4}
