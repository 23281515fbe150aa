RateLimitPolicy a/api:
  Accepted: ["True", Accepted, "RateLimitPolicy has been accepted"]
  Enforced: ["True", Enforced, "RateLimitPolicy has been successfully enforced; there is no hub, so its limits are per replica"]
