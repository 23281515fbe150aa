- {send: "GET /host", host: www.red.example.com, with: {authorization: Bearer red, accept: any, x-word: word}, get: [403], because: belongs to another tenant}
- {send: "GET /present?q", host: www.red.example.com, with: {authorization: Bearer red, accept: any, x-word: word}, get: [403], because: belongs to another tenant}
- {send: "GET /letters", host: www.red.example.com, with: {authorization: Bearer red, accept: any, x-word: word}, get: [403], because: belongs to another tenant}
# An Envoy that reads UTF-8 gives this to blue's rule, and one that reads Latin-1 to red's.
- {send: GET /letters, host: www.red.example.com, with: {authorization: Bearer red, x-word: "été"}, get: [200, 403], backend: red/app}
- {send: "GET /own-host", host: www.red.example.com, with: {authorization: Bearer red, accept: any, x-word: word}, get: [200], backend: red/admin}
- {send: "GET /own-present?q", host: www.red.example.com, with: {authorization: Bearer red, accept: any, x-word: word}, get: [200], backend: red/admin}
- {send: "GET /own-letters", host: www.red.example.com, with: {authorization: Bearer red, accept: any, x-word: word}, get: [200], backend: red/admin}
- {send: GET /own-letters, host: www.red.example.com, with: {x-word: "été"}, get: [401]}
- {send: GET /, host: www.red.example.com, with: {authorization: Bearer red}, get: [200], backend: red/app, forwards: {x-user: alice}}
