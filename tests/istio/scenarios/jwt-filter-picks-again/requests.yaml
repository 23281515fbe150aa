- {send: GET /, host: shop.example.com, with: {x-token: $editor}, get: [401]}
- {send: GET /, host: shop.example.com, with: {x-token: $editor, authorization: Bearer red}, get: [200], backend: red/admin, forwards: {x-tier: gold}}
# Without a token, nothing changes the route.
- {send: GET /, host: shop.example.com, get: [200], backend: red/app}
# Here Envoy has no route at first.
- {send: GET /, host: gold.example.com, with: {x-token: $editor}, get: [401]}
- {send: GET /, host: gold.example.com, with: {x-token: $editor, authorization: Bearer red}, get: [200], backend: red/admin}
- {send: GET /, host: gold.example.com, get: [404]}
