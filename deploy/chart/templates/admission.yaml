{{- if (.Values.envoyGateway).admissionPolicy }}
# Envoy Gateway gives a route only its most specific EnvoyExtensionPolicy, so any other can replace Postern's.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ .Release.Name }}-extension-policies
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [gateway.envoyproxy.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [envoyextensionpolicies]
  variables:
    - name: targets
      expression: >-
        (has(object.spec.targetRefs) ? object.spec.targetRefs : []) +
        (has(object.spec.targetRef) ? [object.spec.targetRef] : [])
    - name: runsPostern
      expression: >-
        has(object.spec.wasm) && object.spec.wasm.exists(entry, has(entry.name) && entry.name == 'postern') &&
        !has(object.spec.targetSelectors) &&
        variables.targets.all(target, target.kind == 'Gateway' && !has(target.sectionName))
    - name: keepsPostern
      expression: has(object.spec.mergeType) && !has(object.spec.wasm)
    # A policy that is being deleted must still lose its finalizers.
    - name: isUnchanged
      expression: oldObject != null && oldObject.spec == object.spec
  validations:
    - expression: variables.runsPostern || variables.keepsPostern || variables.isUnchanged
      message: >-
        this would switch Postern off; a route's EnvoyExtensionPolicy needs a mergeType and no wasm,
        and a Gateway's needs a wasm entry called postern
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .Release.Name }}-extension-policies
  labels:
    postern.dev/guards: envoyextensionpolicies
spec:
  policyName: {{ .Release.Name }}-extension-policies
  validationActions: [Deny]
  {{- with .Values.envoyGateway.exemptNamespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ toJson . }}}
  {{- end }}
{{- end }}
