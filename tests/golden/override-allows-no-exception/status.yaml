AuthPolicy a/status:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["False", Overridden, "AuthPolicy is overridden: on HTTPRoute a/site (status) by infra/everyone"]
AuthPolicy infra/everyone:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been successfully enforced"]
