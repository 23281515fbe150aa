AuthPolicy b/stranger:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["False", Unknown, "AuthPolicy is not in the path to any existing route"]
  Warning: ["True", NeedsAttention, "HTTPRoute b/stranger, spec.parentRefs[0]: the route is not served by Gateway infra/gw: its `allowedRoutes` do not admit the route's kind"]
AuthPolicy infra/hidden:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been successfully enforced"]
  Warning: ["True", NeedsAttention, "HTTPRoute infra/hidden, spec.rules[0].matches[0]: on other.test this match is never used: Istio tries the `/` prefix of HTTPRoute infra/hidden first (use a prefix or an exact path)"]
AuthPolicy infra/listener:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been successfully enforced"]
AuthPolicy infra/local:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been successfully enforced"]
