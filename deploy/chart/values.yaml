image:
  # The controller's image, which `make dist` or deploy/Dockerfile builds.
  repository: registry.example.com/postern
  # Its tag. If it is empty, the chart's appVersion is used.
  tag: ""
  # When a node pulls the image.
  pullPolicy: IfNotPresent
# The Secrets with which to pull the controller's image, such as `[{name: registry}]`.
imagePullSecrets: []

module:
  # The Wasm module's image, which gateways pull. `postern image push` pushes it.
  repository: registry.example.com/postern-filter
  # Its tag. If it is empty, the chart's appVersion is used. The controller pins it to the digest of its own module.
  tag: ""
  # The name of a pull Secret, which must exist in each Gateway's namespace.
  pullSecret: ""
  # If it is false, the image is that of `postern image push --no-request-bodies`, and no policy can read a body.
  requestBodies: true

# What carries configs to Istio's proxies: WasmPlugin, or TrafficExtension on Istio 1.30 and later.
delivery: WasmPlugin

envoyGateway:
  # Refuse any EnvoyExtensionPolicy that would switch Postern off. It needs Kubernetes 1.30 or later.
  admissionPolicy: false
  # The namespaces that the admission policy leaves alone, such as those of Gateways that do not use Postern.
  exemptNamespaces: []

webhook:
  # Check policies when they are applied. If the webhook is down, applying still works.
  enabled: true
  # The port on which the API server calls the controller's pods.
  port: 9443

serviceMonitor:
  # Have the Prometheus Operator scrape the controller and the hub.
  enabled: false
  # The labels by which your Prometheus selects ServiceMonitors, such as `{release: prometheus}`.
  labels: {}

# How many controllers run. One of them leads.
replicas: 2

# Istio's root namespace, if it is not istio-system.
istioNamespace: ""

kuadrant:
  # Also enforce kuadrant.io policies, and write their status. Never use this beside a running Kuadrant.
  enabled: false
  # Where kuadrant.io/v1 policies, and Postern's with `kuadrantNamespace`, look for Secrets.
  namespace: kuadrant-system

# The only namespaces in which the controller may read Secrets. If the list is empty, it reads all.
secretNamespaces: []

# The internal CIDRs, hostnames and `*.suffixes` that policies may have the controller call.
allowFetch: []

hub:
  # Without the hub, each replica has its own limits, and a status cannot tell what the proxies serve.
  enabled: true
  # The cluster's DNS domain, for the name of the hub's Service.
  clusterDomain: cluster.local
  mtls:
    # Have Istio's proxies reach the hub by mTLS, with a certificate from istiod and no sidecar.
    enabled: true
    # The istiod that signs certificates, as HOST:PORT. If it is empty, it is `istiod` in Istio's root namespace.
    istiod: ""
  # In place of `mtls`, give the controller a sidecar. Headers from Secrets do not work with this.
  meshTls: false
  store:
    # The URL of Valkey or Redis. Without one, the counts are in the leader's memory, and are lost when it stops.
    url: ""
    # A Secret whose `url` has the URL instead, for one with a password.
    existingSecret: ""
  networkPolicy:
    # Let only the pods in `from` call the hub.
    enabled: true
    # Who may call the hub, beside the controller's own pods. The default has the gateways that Istio deploys, and those of its charts.
    from:
      - namespaceSelector: {}
        podSelector:
          matchExpressions: [{key: gateway.networking.k8s.io/gateway-name, operator: Exists}]
      - namespaceSelector: {}
        podSelector:
          matchExpressions: [{key: istio, operator: Exists}]
      - namespaceSelector: {}
        podSelector:
          matchLabels: {app.kubernetes.io/managed-by: envoy-gateway}

# More flags for `postern controller`.
extraArgs: []
# More environment variables. For a private CA, mount it and name it in SSL_CERT_FILE.
extraEnv: []
# More volumes for the pod.
extraVolumes: []
# Where to mount those volumes.
extraVolumeMounts: []

# The controller's CPU and memory.
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 1Gi}
# The pods' annotations.
podAnnotations:
  prometheus.io/scrape: "true"
  prometheus.io/port: "8081"
# The labels of the nodes that may run the controller.
nodeSelector: {}
# The taints that the pods tolerate.
tolerations: []
