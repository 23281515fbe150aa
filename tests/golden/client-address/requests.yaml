- {send: GET /api, from: 198.51.100.7, get: [200]}
- {send: GET /api, from: "198.51.100.7:50123", get: [200]}
- {send: GET /api, from: 198.51.100.7, get: [429]}
- {send: GET /api, from: 198.51.100.8, get: [200]}
# What a client puts before the load balancer's entry counts for nothing.
- {send: GET /api, from: "203.0.113.1:1, 198.51.100.7", get: [429]}
- {send: GET /api, from: "203.0.113.1, 198.51.100.7:9", get: [429]}
# The misspelt limit is reported, and the other still applies.
- {send: GET /typo, get: [200, 200, 429]}
