Tenant /blue:
  Accepted: ["False", Invalid, "Tenant is invalid, so the faulty entries do not apply: spec.hostnames[2]: a Tenant cannot own every hostname (write a name, or a pattern such as *.red.example.com)"]
  Warning: ["True", NeedsAttention, "spec: Tenant red and Tenant blue both claim red.example.org; the former is older, and keeps them; spec: Tenant red and Tenant blue both claim shop.red.example.com; the former is older, and keeps them"]
Tenant /red:
  Accepted: ["True", Accepted, "Tenant has been accepted"]
  Warning: ["True", NeedsAttention, "spec: Tenant red and Tenant blue both claim red.example.org; the former is older, and keeps them; spec: Tenant red and Tenant blue both claim shop.red.example.com; the former is older, and keeps them; spec.hostnames: on Gateway infra/gw, requests for these that go to HTTPRoute blue/exact, HTTPRoute blue/wildcard get 403, as they are not this Tenant's routes"]
