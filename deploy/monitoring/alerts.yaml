# Prometheus rules. The proxies must be scraped with relabel.yaml.
groups:
  - name: postern
    rules:
      - alert: PosternRefusesUnchecked
        expr: sum(rate(postern_requests{outcome="closed"}[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Requests get 503 because a policy is broken or a check cannot be made
      - alert: PosternHubDown
        expr: max(postern_hub_down) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A proxy cannot reach the hub, and enforces only its share of each limit
      - alert: PosternSigningKeysStale
        expr: max(postern_signing_keys_stale_seconds) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An issuer's keys have not refreshed for an hour; after 24 its tokens get 503
      - alert: PosternEvictsCounters
        expr: sum(rate(postern_counters_evicted[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The table of counters is full, so some limits start afresh
      - alert: PosternHasNoLeader
        expr: (max(postern_leader) or vector(0)) < 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No controller writes, so changes and revocations do not reach gateways
      - alert: PosternWatchFails
        expr: sum(postern_watches{state="stale"} or postern_leader * 0) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A watch has failed, so only changes to Secrets are published
      - alert: PosternOverBudget
        expr: max by (gateway) (postern_namespaces_over_budget) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A namespace is past its share of the config, and its routes answer 503
