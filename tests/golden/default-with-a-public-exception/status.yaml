AuthPolicy a/status:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been successfully enforced"]
AuthPolicy infra/everyone:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been partially enforced; it is replaced on HTTPRoute a/site (status) by a/status"]
  Warning: ["True", NeedsAttention, "spec.defaults.rules.authentication.users.jwt.jwks: key \"p521\" is skipped: only RSA, P-256, P-384 and Ed25519 keys are supported"]
