- {send: GET /api, host: shop.example.com, get: [401]}
- {send: GET /api, host: shop.example.com, with: {authorization: Bearer red}, get: [200], backend: red/app}
# With the exact host's only route gone, Envoy uses the wildcard's.
- {send: GET /, host: www.red.example.com, get: [401]}
- {send: GET /, host: www.red.example.com, with: {authorization: Bearer red}, get: [200], backend: red/app}
# Nothing shows which of the two Envoy has, so the stricter policy holds.
- {send: GET /shop.Orders/List, host: both.example.com, get: [401]}
- {send: GET /shop.Orders/List, host: both.example.com, with: {authorization: Bearer red}, get: [200], backend: red/app}
