AuthPolicy a/status:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["False", Overridden, "AuthPolicy is overridden: on HTTPRoute a/site (status) by infra/everyone"]
AuthPolicy infra/everyone:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been successfully enforced"]
  Warning: ["True", NeedsAttention, "spec.overrides.rules.authentication.users.jwt.jwks: key \"p521\" is skipped: only RSA, P-256, P-384 and Ed25519 keys are supported"]
