---
# Source: postern/templates/hub.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: postern
  namespace: postern-system
  labels:
    app.kubernetes.io/name: postern
    app.kubernetes.io/instance: postern
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: postern
      app.kubernetes.io/instance: postern
  policyTypes: [Ingress]
  ingress:
    # Health and metrics. A sidecar serves them on ports of its own.
    - ports: [{port: 8081}, {port: 15020}, {port: 15021}, {port: 15090}]
    # No selector can name the API server.
    - ports: [{port: 9443}]
    # The hub, and the tunnel that leads to it in ambient mode.
    - ports: [{port: 8082}, {port: 8083}, {port: 15008}]
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: postern
              app.kubernetes.io/instance: postern
        - {"namespaceSelector":{},"podSelector":{"matchExpressions":[{"key":"gateway.networking.k8s.io/gateway-name","operator":"Exists"}]}}
        - {"namespaceSelector":{},"podSelector":{"matchExpressions":[{"key":"istio","operator":"Exists"}]}}
        - {"namespaceSelector":{},"podSelector":{"matchLabels":{"app.kubernetes.io/managed-by":"envoy-gateway"}}}

---
# Source: postern/templates/deployment.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: postern
  namespace: postern-system
  labels:
    app.kubernetes.io/name: postern
    app.kubernetes.io/instance: postern
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: postern
      app.kubernetes.io/instance: postern

---
# Source: postern/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: postern
  namespace: postern-system
  labels:
    app.kubernetes.io/name: postern
    app.kubernetes.io/instance: postern
---
# Source: postern/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: postern
  labels:
    app.kubernetes.io/name: postern
    app.kubernetes.io/instance: postern
rules:
  - apiGroups: [postern.dev]
    resources: [apikeysets, authpolicies, dnspolicies, isolationpolicies, ratelimitpolicies, tenants, tlspolicies, tokenratelimitpolicies]
    verbs: [list, watch]
  - apiGroups: [postern.dev]
    resources: [apikeysets/status, authpolicies/status, dnspolicies/status, isolationpolicies/status, ratelimitpolicies/status, tenants/status, tlspolicies/status, tokenratelimitpolicies/status]
    verbs: [patch]
  - apiGroups: [gateway.networking.k8s.io, gateway.networking.x-k8s.io]
    resources: [gatewayclasses, gateways, grpcroutes, httproutes, listenersets, xlistenersets]
    verbs: [get, list, watch]
  - apiGroups: [gateway.networking.k8s.io, gateway.networking.x-k8s.io]
    resources: [gateways/status, grpcroutes/status, httproutes/status, listenersets/status, xlistenersets/status]
    verbs: [patch]
  # What can lead a request to another route, or into another tenant's backend.
  - apiGroups: [gateway.networking.k8s.io]
    resources: [referencegrants]
    verbs: [list, watch]
  - apiGroups: [networking.istio.io]
    resources: [gateways, virtualservices]
    verbs: [list, watch]
  - apiGroups: [networking.istio.io]
    resources: [gateways/status, virtualservices/status]
    verbs: [patch]
  - apiGroups: [security.istio.io]
    resources: [requestauthentications]
    verbs: [list, watch]
  # What Tenants ask for.
  - apiGroups: [gateway.networking.k8s.io, gateway.networking.x-k8s.io]
    resources: [listenersets, xlistenersets]
    verbs: [create, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list, watch, create, patch, delete]
  # What TLSPolicies and DNSPolicies ask for, and what can stand in their way.
  - apiGroups: [cert-manager.io]
    resources: [certificates]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [cert-manager.io]
    resources: [clusterissuers, issuers]
    verbs: [list, watch]
  - apiGroups: [externaldns.k8s.io]
    resources: [dnsendpoints]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [kuadrant.io]
    resources: [dnsrecords]
    verbs: [list, watch]
  # To give the API server the webhook's certificate.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [postern-webhook]
    verbs: [get, patch]
  - apiGroups: [extensions.istio.io]
    resources: [wasmplugins, trafficextensions]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [gateway.envoyproxy.io]
    resources: [envoyextensionpolicies]
    verbs: [list, watch, create, patch, delete]
  # What keeps the hub among a gateway's clusters.
  - apiGroups: [networking.istio.io]
    resources: [envoyfilters]
    resourceNames: [postern-hub, postern-hub-waypoints]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [namespaces, pods, services, secrets]
    verbs: [get, list, watch]
  - apiGroups: [authentication.k8s.io, authorization.k8s.io]
    resources: [subjectaccessreviews, tokenreviews]
    verbs: [create]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # To learn which optional kinds are installed.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
---
# Source: postern/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: postern
  labels:
    app.kubernetes.io/name: postern
    app.kubernetes.io/instance: postern
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: postern}
subjects:
  - {kind: ServiceAccount, name: postern, namespace: postern-system}
---
# Source: postern/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: postern
  namespace: postern-system
  labels:
    app.kubernetes.io/name: postern
    app.kubernetes.io/instance: postern
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [postern]
    verbs: [get, patch, update]
  # The hub's secret and the webhook's certificate, which the first replica makes.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [postern-hub, postern-webhook]
    verbs: [get]
  - apiGroups: [networking.istio.io]
    resources: [destinationrules]
    resourceNames: [postern-hub-mtls]
    verbs: [get, create, patch]
---
# Source: postern/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: postern
  namespace: postern-system
  labels:
    app.kubernetes.io/name: postern
    app.kubernetes.io/instance: postern
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: postern}
subjects:
  - {kind: ServiceAccount, name: postern, namespace: postern-system}

---
# Source: postern/templates/hub.yaml
apiVersion: v1
kind: Service
metadata:
  name: postern-hub
  namespace: postern-system
  labels:
    app.kubernetes.io/name: postern
    app.kubernetes.io/instance: postern
  annotations:
    # Gateways in every namespace need it, whatever the mesh's defaultServiceExportTo.
    networking.istio.io/exportTo: "*"
spec:
  selector:
    app.kubernetes.io/name: postern
    app.kubernetes.io/instance: postern
  ports:
    - {name: http, port: 8082, targetPort: hub}
    - {name: http-mtls, port: 8083, targetPort: hub-mtls}
---
# Source: postern/templates/hub.yaml
# Without a store, replicas forward to the leader's pod. A sidecar uses mTLS for that only through a headless Service.
apiVersion: v1
kind: Service
metadata:
  name: postern-peers
  namespace: postern-system
  labels:
    app.kubernetes.io/name: postern
    app.kubernetes.io/instance: postern
  annotations:
    networking.istio.io/exportTo: "."
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: postern
    app.kubernetes.io/instance: postern
  ports:
    - {name: http, port: 8082, targetPort: hub}
---
# Source: postern/templates/webhook.yaml
apiVersion: v1
kind: Service
metadata:
  name: postern-webhook
  namespace: postern-system
  labels:
    app.kubernetes.io/name: postern
    app.kubernetes.io/instance: postern
  annotations:
    networking.istio.io/exportTo: "."
spec:
  selector:
    app.kubernetes.io/name: postern
    app.kubernetes.io/instance: postern
  ports:
    - {name: https, port: 9443, targetPort: webhook}
---
# Source: postern/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: postern
  namespace: postern-system
  labels:
    app.kubernetes.io/name: postern
    app.kubernetes.io/instance: postern
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: postern
      app.kubernetes.io/instance: postern
  template:
    metadata:
      labels:
        app.kubernetes.io/name: postern
        app.kubernetes.io/instance: postern
        # The hub ends the proxies' TLS itself.
        sidecar.istio.io/inject: "false"
        istio.io/dataplane-mode: none
      annotations: {"prometheus.io/port":"8081","prometheus.io/scrape":"true"}
    spec:
      serviceAccountName: postern
      imagePullSecrets: []
      nodeSelector: {}
      tolerations: []
      volumes:
        - name: istio
          projected:
            sources:
              - serviceAccountToken: {audience: istio-ca, expirationSeconds: 43200, path: istio-token}
              - configMap: {name: istio-ca-root-cert, optional: true}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: postern
              app.kubernetes.io/instance: postern
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: registry.example.com/postern:0.1.0
          imagePullPolicy: IfNotPresent
          args:
            - controller
            - --listen=0.0.0.0:8081
            - --image=registry.example.com/postern-filter:0.1.0
            - --webhook-listen=0.0.0.0:9443
            - --webhook-name=postern-webhook
            - --hub-listen=0.0.0.0:8082
            - --hub-service=postern-hub.postern-system.svc.cluster.local:8082
            - --hub-peer-service=postern-peers.postern-system.svc.cluster.local:8082
            - --hub-istiod=istiod.istio-system.svc:15012
            - --hub-istio-files=/var/run/secrets/istio
            - --hub-mtls-listen=0.0.0.0:8083
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          volumeMounts:
            - {name: istio, mountPath: /var/run/secrets/istio, readOnly: true}
          ports:
            - {name: http, containerPort: 8081}
            - {name: hub, containerPort: 8082}
            - {name: hub-mtls, containerPort: 8083}
            - {name: webhook, containerPort: 9443}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources: {"limits":{"memory":"1Gi"},"requests":{"cpu":"100m","memory":"128Mi"}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
# Source: postern/templates/webhook.yaml
# The controller adds the certificate that it has made, and the path.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: postern-webhook
  labels:
    app.kubernetes.io/name: postern
    app.kubernetes.io/instance: postern
webhooks:
  - name: policies.postern.dev
    clientConfig:
      service: {name: postern-webhook, namespace: postern-system, port: 9443}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
    rules:
      - apiGroups: [postern.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [authpolicies, dnspolicies, isolationpolicies, ratelimitpolicies, tenants, tlspolicies, tokenratelimitpolicies]
