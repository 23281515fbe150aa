AuthPolicy a/manual:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been successfully enforced"]
  Warning: ["True", NeedsAttention, "spec.rules.authentication.users.jwt.jwks: key \"p521\" is skipped: only RSA, P-256, P-384 and Ed25519 keys are supported"]
AuthPolicy a/orders:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been successfully enforced"]
  Warning: ["True", NeedsAttention, "spec.rules.authentication.users.jwt.jwks: key \"p521\" is skipped: only RSA, P-256, P-384 and Ed25519 keys are supported"]
AuthPolicy a/strict:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been successfully enforced"]
  Warning: ["True", NeedsAttention, "spec.rules.authentication.users.jwt.jwks: key \"p521\" is skipped: only RSA, P-256, P-384 and Ed25519 keys are supported"]
RateLimitPolicy a/orders:
  Accepted: ["True", Accepted, "RateLimitPolicy has been accepted"]
  Enforced: ["True", Enforced, "RateLimitPolicy has been successfully enforced; there is no hub, so its limits are per replica"]
