RateLimitPolicy infra/limits:
  Accepted: ["True", Accepted, "RateLimitPolicy has been accepted"]
  Enforced: ["True", Enforced, "RateLimitPolicy has been successfully enforced"]
