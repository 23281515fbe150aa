AuthPolicy a/listener:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been successfully enforced"]
AuthPolicy a/set:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been successfully enforced"]
AuthPolicy infra/gateway:
  Accepted: ["True", Accepted, "AuthPolicy has been accepted"]
  Enforced: ["True", Enforced, "AuthPolicy has been successfully enforced"]
Tenant /red:
  Accepted: ["True", Accepted, "Tenant has been accepted"]
  ListenersReady: ["True", Ready, "its routes can name ListenerSet infra/gw-red in their parentRefs"]
