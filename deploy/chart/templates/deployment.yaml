{{- $mtls := include "postern.mtls" . }}
apiVersion: apps/v1
kind: Deployment
{{ include "postern.metadata" (list $ .Release.Namespace) }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "postern.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "postern.selector" . | nindent 8 }}
        {{- if .Values.hub.meshTls }}
        sidecar.istio.io/inject: "true"
        {{- else if $mtls }}
        # The hub ends the proxies' TLS itself.
        sidecar.istio.io/inject: "false"
        istio.io/dataplane-mode: none
        {{- end }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      volumes:
        {{- if $mtls }}
        - name: istio
          projected:
            sources:
              - serviceAccountToken: {audience: istio-ca, expirationSeconds: 43200, path: istio-token}
              - configMap: {name: istio-ca-root-cert, optional: true}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "postern.selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - controller
            - --listen=0.0.0.0:8081
            - --image={{ .Values.module.repository }}:{{ .Values.module.tag | default .Chart.AppVersion }}
            {{- with .Values.module.pullSecret }}
            - --image-pull-secret={{ . }}
            {{- end }}
            {{- if eq (toString .Values.module.requestBodies) "false" }}
            - --no-request-bodies
            {{- end }}
            {{- if ne (.Values.delivery | default "WasmPlugin") "WasmPlugin" }}
            - --delivery={{ .Values.delivery }}
            {{- end }}
            {{- if .Values.kuadrant.enabled }}
            - --kuadrant
            {{- end }}
            {{- if ne .Values.kuadrant.namespace "kuadrant-system" }}
            - --kuadrant-namespace={{ .Values.kuadrant.namespace }}
            {{- end }}
            {{- with .Values.istioNamespace }}
            - --istio-namespace={{ . }}
            {{- end }}
            {{- range .Values.secretNamespaces }}
            - --secret-namespace={{ . }}
            {{- end }}
            {{- range .Values.allowFetch }}
            - {{ printf "--allow-fetch=%s" . | quote }}
            {{- end }}
            {{- with include "postern.webhook" . }}
            - --webhook-listen=0.0.0.0:{{ . }}
            - --webhook-name={{ $.Release.Name }}-webhook
            {{- end }}
            {{- if .Values.hub.enabled }}
            - --hub-listen=0.0.0.0:8082
            - --hub-service={{ .Release.Name }}-hub.{{ .Release.Namespace }}.svc.{{ .Values.hub.clusterDomain }}:8082
            - --hub-peer-service={{ .Release.Name }}-peers.{{ .Release.Namespace }}.svc.{{ .Values.hub.clusterDomain }}:8082
            {{- if .Values.hub.meshTls }}
            - --hub-mesh-tls
            {{- end }}
            {{- if $mtls }}
            - --hub-istiod={{ dig "mtls" "istiod" "" .Values.hub | default (printf "istiod.%s.svc:15012" (.Values.istioNamespace | default "istio-system")) }}
            - --hub-istio-files=/var/run/secrets/istio
            - --hub-mtls-listen=0.0.0.0:8083
            {{- end }}
            {{- with .Values.hub.store.url }}
            - {{ printf "--store=%s" . | quote }}
            {{- end }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            {{- with .Values.hub.store.existingSecret }}
            - {name: POSTERN_STORE, valueFrom: {secretKeyRef: {name: {{ quote . }}, key: url}}}
            {{- end }}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          volumeMounts:
            {{- if $mtls }}
            - {name: istio, mountPath: /var/run/secrets/istio, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8081}
            - {name: hub, containerPort: 8082}
            - {name: hub-mtls, containerPort: 8083}
            {{- with include "postern.webhook" . }}
            - {name: webhook, containerPort: {{ . }}}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "postern.metadata" (list $ .Release.Namespace) }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "postern.selector" . | nindent 6 }}
{{- end }}
