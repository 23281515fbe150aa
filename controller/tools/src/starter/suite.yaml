# Run these with `postern test -f manifests suite.yaml`. The cases run in order, and share their counters.
cases:
  - name: a request without a key is refused
    url: http://shop.example.com/orders
    expect: {status: 401}

  - name: a key is good for two requests
    url: http://shop.example.com/orders
    headers:
      authorization: Bearer GENERATED_KEY
    repeat: 2
    expect:
      status: 200
      requestHeaders: {x-user: alice}

  - name: the third request is over the limit
    url: http://shop.example.com/orders
    headers:
      authorization: Bearer GENERATED_KEY
    expect: {status: 429}

  - name: the limit starts again after a minute
    url: http://shop.example.com/orders
    headers:
      authorization: Bearer GENERATED_KEY
    after: 1m
    expect: {status: 200}
