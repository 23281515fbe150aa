AuthPolicy a/levels:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been successfully enforced"]
AuthPolicy a/levels-rule:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been successfully enforced"]
AuthPolicy a/lower:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been successfully enforced"]
AuthPolicy a/newer-1:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been successfully enforced"]
AuthPolicy a/newer-2:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been successfully enforced"]
AuthPolicy a/newer-3:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["False", Overridden, "AuthPolicy is overridden: on HTTPRoute a/ages (rule-3) by a/z-older-3"]
AuthPolicy a/site:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been partially enforced; it is replaced on HTTPRoute a/site (rule-1) by infra/atomic-overrides, on HTTPRoute a/site (rule-1) by infra/merge-overrides"]
AuthPolicy a/z-older-1:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["False", Overridden, "AuthPolicy is overridden: on HTTPRoute a/ages (rule-1) by a/newer-1"]
AuthPolicy a/z-older-2:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been successfully enforced"]
AuthPolicy a/z-older-3:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been successfully enforced"]
AuthPolicy infra/atomic-overrides:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been successfully enforced"]
AuthPolicy infra/bare:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["False", Overridden, "AuthPolicy is overridden: on HTTPRoute a/site (rule-1) by a/site"]
AuthPolicy infra/levels-1:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been successfully enforced"]
AuthPolicy infra/levels-2:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["False", Overridden, "AuthPolicy is overridden: on HTTPRoute a/levels (rule-1) by a/levels-rule"]
AuthPolicy infra/lower-merges:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["False", Overridden, "AuthPolicy is overridden: on HTTPRoute a/lower (rule-1) by a/lower"]
AuthPolicy infra/merge-defaults:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been partially enforced; it is replaced on HTTPRoute a/site (rule-1) by a/site"]
AuthPolicy infra/merge-overrides:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been successfully enforced"]
