AuthPolicy a/public:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been successfully enforced"]
AuthPolicy b/staff:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been successfully enforced"]
