AuthPolicy a/open:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been successfully enforced"]
AuthPolicy infra/keys:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been partially enforced; it is replaced on VirtualService a/shop (open) by a/open"]
RateLimitPolicy a/shop:
  Accepted: ["True", Accepted, "RateLimitPolicy has been accepted"]
  Enforced: ["True", Enforced, "RateLimitPolicy has been successfully enforced; there is no hub, so its limits are per replica"]
