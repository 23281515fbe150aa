AuthPolicy a/closed:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been successfully enforced"]
AuthPolicy a/open:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["False", Overridden, "AuthPolicy is overridden: on HTTPRoute a/open (rule-1) by infra/trial"]
AuthPolicy a/relax:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["False", Overridden, "AuthPolicy is overridden: on HTTPRoute a/closed (rule-1) by infra/trial"]
AuthPolicy infra/trial:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["False", DryRun, "AuthPolicy is a dry run: what it would refuse is only counted and logged"]
IsolationPolicy a/open:
  Accepted: ["True", Accepted, "IsolationPolicy has been accepted"]
  Enforced: ["False", DryRun, "IsolationPolicy is a dry run: what it would refuse is only counted and logged"]
RateLimitPolicy a/open:
  Accepted: ["True", Accepted, "RateLimitPolicy has been accepted"]
  Enforced: ["False", DryRun, "RateLimitPolicy is a dry run: what it would refuse is only counted and logged"]
