- {send: GET /, host: shop.example.com, sni: pending.example.com, get: [401]}
- {send: GET /, host: shop.example.com, sni: pending.example.com, with: {authorization: Bearer red}, get: [200], backend: red/app}
- {send: GET /, host: shop.example.com, sni: shop.example.com, get: [401]}
# This route is on both listeners, and gets the policy of the one that really serves it.
- {send: GET /, host: pending.example.com, sni: pending.example.com, get: [401]}
- {send: GET /, host: pending.example.com, sni: pending.example.com, with: {authorization: Bearer infra}, get: [200], backend: blue/app}
