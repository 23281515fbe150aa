AuthPolicy infra/tokens:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been successfully enforced"]
IsolationPolicy blue/shop:
  Accepted: ["True", Accepted, "IsolationPolicy has been accepted"]
  Enforced: ["False", Overridden, "IsolationPolicy is overridden: on HTTPRoute blue/shop (rule-1) by infra/tenants"]
IsolationPolicy infra/tenants:
  Accepted: ["True", Accepted, "IsolationPolicy has been accepted"]
  Enforced: ["True", Enforced, "IsolationPolicy has been successfully enforced"]
Tenant /ops:
  Accepted: ["True", Accepted, "Tenant has been accepted"]
  Warning: ["True", NeedsAttention, "spec: Tenant red and Tenant ops both claim red-web; the former is older, and keeps them; spec.allowFrom[0]: Tenant blue was not found, so this allows nobody (name a Tenant here, not a namespace)"]
Tenant /red:
  Accepted: ["True", Accepted, "Tenant has been accepted"]
  Warning: ["True", NeedsAttention, "spec: Tenant red and Tenant ops both claim red-web; the former is older, and keeps them"]
