# The metric_relabel_configs of the job that scrapes gateways. Envoy gives a Wasm filter's stats no labels,
# so these take them out of the names. A dash or a dot in a name has become `_`.
- {source_labels: [__name__], regex: 'postern_requests_(.+)', target_label: outcome}
- {source_labels: [__name__], regex: 'postern_(?:policy|tenant)_([a-z]+).*', target_label: outcome}
- {source_labels: [__name__], regex: 'postern_policy_[a-z]+_(.+)_P_(.+)', target_label: policy, replacement: $1/$2}
- {source_labels: [__name__], regex: 'postern_tenant_[a-z]+_(.+)', target_label: tenant}
- {source_labels: [__name__], regex: '(postern_(?:requests|policy|tenant))_.+', target_label: __name__}
