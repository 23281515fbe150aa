# The controller's image, which deploy/Dockerfile builds.
image:
  repository: registry.example.com/postern
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
# Such as [{name: registry}].
imagePullSecrets: []

# The Wasm module's image, which `postern image push` pushes. Gateways pull it.
module:
  repository: registry.example.com/postern-filter
  # Empty: the chart's appVersion. The controller pins it to the digest of its own module.
  tag: ""
  # The name of a pull Secret, which must exist in each Gateway's namespace.
  pullSecret: ""

replicas: 2

# Istio's root namespace. Empty: istio-system.
istioNamespace: ""

kuadrant:
  # Also enforce kuadrant.io policies, and write their status. Never beside a running Kuadrant.
  enabled: false
  # Where kuadrant.io/v1 policies, and ours with `kuadrantNamespace`, look for Secrets.
  namespace: kuadrant-system

# The only namespaces in which the controller may read Secrets. Empty: all.
secretNamespaces: []

# Internal CIDRs, hostnames and *.suffixes that policies may have the controller call.
allowFetch: []

hub:
  # Without it, limits are per replica, and status cannot tell what the proxies serve.
  enabled: true
  clusterDomain: cluster.local
  # Put the controller in the mesh, and have gateways reach it by mTLS only. Checks that carry a credential need this.
  meshTls: false
  # Valkey or Redis. Without one, the counts are in the leader's memory, and go when it does.
  store:
    url: ""
    # A Secret whose `url` has it instead, for a URL with a password.
    existingSecret: ""
  networkPolicy:
    enabled: true
    # Who may call the hub, beside the controller's own pods: gateways that Istio deploys, and those of its charts.
    from:
      - namespaceSelector: {}
        podSelector:
          matchExpressions: [{key: gateway.networking.k8s.io/gateway-name, operator: Exists}]
      - namespaceSelector: {}
        podSelector:
          matchExpressions: [{key: istio, operator: Exists}]

extraArgs: []
# For a private CA: mount it, and name it in SSL_CERT_FILE.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 512Mi}
podAnnotations:
  prometheus.io/scrape: "true"
  prometheus.io/port: "8081"
nodeSelector: {}
tolerations: []
