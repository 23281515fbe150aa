# Requests that auth refuses use up nothing.
- {send: GET /tiers, get: [401, 401]}
- {send: PUT /tiers, with: {authorization: Bearer $RS256}, get: [403, 403]}
- {send: GET /tiers, with: {authorization: Bearer $RS256}, get: [200, 429]}
- {send: GET /tiers, with: {authorization: Bearer $editor}, get: [200, 200, 429], because: 2 per 90m}
- {send: GET /costly, with: {x-units: "4"}, get: [200, 200, 429], replies: {x-ratelimit-remaining: "2"}}
# A cost that is negative, or has no value, is 1.
- {send: GET /costly, with: {x-units: "-5"}, get: [200], replies: {x-ratelimit-remaining: "1"}}
- {send: GET /costly, get: [200, 429]}
- {send: GET /login, get: [401], replies: {x-ratelimit-remaining: "1"}}
- {send: GET /login, get: [401, 429]}
# Leaving a header out escapes nothing: such requests share a bucket, and an erroring `when` applies.
- {send: GET /header, get: [200, 429], because: '"user"'}
- {send: GET /header, with: {x-user: ann}, get: [200, 429]}
- {send: GET /header, with: {x-user: bob}, get: [200]}
- {send: GET /header, with: {x-user: eve}, get: [429], because: '"marked"'}
- {send: GET /header, with: {x-user: eve, x-mark: b}, get: [200]}
