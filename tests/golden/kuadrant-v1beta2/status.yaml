AuthPolicy a/second:
  Accepted: ["False", Conflicted, "the target already has AuthPolicy a/users"]
AuthPolicy a/users:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been successfully enforced"]
RateLimitPolicy a/users:
  Accepted: ["True", Accepted, "RateLimitPolicy has been accepted"]
  Enforced: ["True", Enforced, "RateLimitPolicy has been successfully enforced; there is no hub, so its limits are per replica"]
RateLimitPolicy infra/all:
  Accepted: ["True", Accepted, "RateLimitPolicy has been accepted"]
  Enforced: ["True", Enforced, "RateLimitPolicy has been partially enforced; it is replaced on HTTPRoute a/users (rule-1) by a/users; there is no hub, so its limits are per replica"]
