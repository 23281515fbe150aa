AuthPolicy a/status:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been successfully enforced"]
AuthPolicy c/narrow:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been successfully enforced"]
  Warning: ["True", NeedsAttention, "HTTPRoute c/narrow, spec.rules[0].name: a rule of another namespace on the same host is also called `default` (rename it; a request that fits both is refused unless their backends differ)"]
AuthPolicy infra/everyone:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been partially enforced; it is replaced on HTTPRoute a/status (rule-1) by a/status, on HTTPRoute c/narrow (default) by c/narrow"]
