AuthPolicy a/cel:
  Accepted: ["False", Invalid, "AuthPolicy is invalid, so the routes where it is in force answer 503: spec.when[0].predicate: unknown attribute `request.pth` (did you mean `request.path`?)"]
AuthPolicy a/pattern:
  Accepted: ["False", Invalid, "AuthPolicy is invalid, so the routes where it is in force answer 503: spec.rules.authorization.admins.patternMatching.patterns[0].patternRef: unknown pattern `admin` (define it under `patterns`, here or in a policy that merges with this one)"]
AuthPolicy a/section:
  Accepted: ["False", TargetNotFound, "HTTPRoute a/section has no section `rule-2`"]
AuthPolicy a/trial:
  Accepted: ["False", Invalid, "AuthPolicy is invalid, so it has no effect: spec.rules.authorization.deny.patternMatching.patterns[0].predicate: `request.raw_body` is not supported (read `request.body`, or a part of it with requestBodyJSON('/model'))"]
AuthPolicy a/unsupported:
  Accepted: ["False", Invalid, "AuthPolicy is invalid, so the routes where it is in force answer 503: spec.rules.authorization.deny.patternMatching.patterns[0].predicate: `request.raw_body` is not supported (read `request.body`, or a part of it with requestBodyJSON('/model'))"]
IsolationPolicy a/isolated:
  Accepted: ["False", Invalid, "IsolationPolicy is invalid, so the routes where it is in force answer 503: spec.allow.cidrs[0]: `10.0.0.0/33` is not a CIDR (write it like 10.0.0.0/8)"]
RateLimitPolicy a/limit:
  Accepted: ["False", Invalid, "RateLimitPolicy is invalid, so its limits do not apply: spec.limits.all.rates[0].limit: -1 is out of range (a limit is 0 or more, and under 2^53)"]
RateLimitPolicy infra/default:
  Accepted: ["True", Accepted, "RateLimitPolicy has been accepted"]
  Enforced: ["True", Enforced, "RateLimitPolicy has been successfully enforced; there is no hub, so its limits are per replica"]
