AuthPolicy a/anonymous:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["False", Overridden, "AuthPolicy is overridden: on HTTPRoute a/anonymous (rule-1) by infra/everyone"]
AuthPolicy a/header:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["False", Overridden, "AuthPolicy is overridden: on HTTPRoute a/header (rule-1) by infra/everyone"]
AuthPolicy a/identity:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been successfully enforced"]
AuthPolicy a/off:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been successfully enforced"]
AuthPolicy a/preflight:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been successfully enforced"]
AuthPolicy a/stricter:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been successfully enforced"]
AuthPolicy infra/everyone:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been successfully enforced"]
RateLimitPolicy a/off:
  Accepted: ["True", Accepted, "RateLimitPolicy has been accepted"]
  Enforced: ["True", Enforced, "RateLimitPolicy has been partially enforced; it is replaced on HTTPRoute a/off (rule-1) by infra/cap; there is no hub, so its limits are per replica"]
RateLimitPolicy infra/cap:
  Accepted: ["True", Accepted, "RateLimitPolicy has been accepted"]
  Enforced: ["True", Enforced, "RateLimitPolicy has been successfully enforced; there is no hub, so its limits are per replica"]
