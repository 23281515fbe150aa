IsolationPolicy a/api:
  Accepted: ["True", Accepted, "IsolationPolicy has been accepted"]
  Enforced: ["True", Enforced, "IsolationPolicy has been successfully enforced"]
IsolationPolicy infra/tenants:
  Accepted: ["True", Accepted, "IsolationPolicy has been accepted"]
  Enforced: ["True", Enforced, "IsolationPolicy has been successfully enforced"]
