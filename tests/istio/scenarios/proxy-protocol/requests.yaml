# A balancer gives the port that the client dialled, and a forger another listener's.
- {send: GET /, host: shop.example.com, proxy: PROXY TCP4 10.99.2.7 10.99.0.2 40000 80, get: [401]}
- {send: GET /, host: shop.example.com, proxy: PROXY TCP4 10.99.2.7 10.99.0.2 40000 80, with: {authorization: Bearer red}, get: [200], backend: red/app}
- {send: GET /, host: shop.example.com, proxy: PROXY TCP4 10.99.2.7 10.99.0.2 40000 8081, get: [401]}
- {send: GET /, host: inner.example.com, proxy: PROXY TCP4 10.99.2.7 10.99.0.2 40000 8080, get: [403], because: could not be identified}
