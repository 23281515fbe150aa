RateLimitPolicy a/api:
  Accepted: ["True", Accepted, "RateLimitPolicy has been accepted"]
  Enforced: ["True", Enforced, "RateLimitPolicy has been successfully enforced; there is no hub, so its limits are per replica"]
RateLimitPolicy b/typo:
  Accepted: ["False", Invalid, "RateLimitPolicy is invalid, so its other limits still apply: spec.limits.client.counters[0].expression: unknown attribute `source.adress` (did you mean `source.address`?)"]
