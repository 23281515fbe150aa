apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    gateway.networking.k8s.io/policy: Inherited
  name: authpolicies.postern.dev
spec:
  group: postern.dev
  names:
    categories:
    - postern
    kind: AuthPolicy
    plural: authpolicies
    shortNames:
    - pauth
    singular: authpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.targetRef.kind
      name: Kind
      type: string
    - jsonPath: .spec.targetRef.name
      name: Target
      type: string
    - jsonPath: .status.conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.conditions[?(@.type=="Enforced")].status
      name: Enforced
      type: string
    - jsonPath: .status.conditions[?(@.type=="Warning")].reason
      name: Warning
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Who may call a route, and what its backend is told.
        properties:
          spec:
            description: The policy. Rules that stand directly here are atomic defaults.
            properties:
              allowPreflight:
                description: The policy does not apply to CORS preflight requests.
                type: boolean
              defaults:
                description: Rules that more specific policies may replace.
                properties:
                  patterns:
                    additionalProperties:
                      properties:
                        allOf:
                          description: Conditions that must all hold.
                          items:
                            description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                            properties:
                              all:
                                description: Conditions that must all hold.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              any:
                                description: Conditions of which one must hold.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              operator:
                                description: How to compare the selector's value.
                                enum:
                                - eq
                                - neq
                                - incl
                                - excl
                                - matches
                                - startswith
                                - endswith
                                type: string
                              patternRef:
                                description: The name of an entry of `patterns`.
                                type: string
                              predicate:
                                description: A CEL expression that must be true.
                                type: string
                              selector:
                                description: A path to the value to compare, such as auth.identity.group.
                                type: string
                              value:
                                description: The text to compare with.
                                type: string
                            type: object
                          type: array
                      required:
                      - allOf
                      type: object
                    description: Named lists of conditions, for `patternRef`.
                    type: object
                  routeSelectors:
                    description: The policy applies only to these rules of its HTTPRoute.
                    items:
                      description: >-
                        Picks the rules of an HTTPRoute that have a match with all that one of these
                        states.
                      properties:
                        hostnames:
                          description: Only on these of the route's hostnames.
                          items:
                            type: string
                          type: array
                        matches:
                          description: As in an HTTPRoute. With none, every rule.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      type: object
                    type: array
                  rules:
                    description: Who may call, and what the backend and the caller are told.
                    properties:
                      authentication:
                        additionalProperties:
                          description: One way to learn who the caller is.
                          properties:
                            anonymous:
                              description: Admits everyone.
                              type: object
                            apiKey:
                              description: Keys held in Secrets or ApiKeySets.
                              properties:
                                allNamespaces:
                                  description: >-
                                    Look in every namespace, or all of the policy's Tenant. Anyone who can create a
                                    Secret there can mint a key.
                                  type: boolean
                                entries:
                                  description: The entries of a Secret that each hold a key. The default is `api_key`.
                                  items:
                                    type: string
                                  type: array
                                kuadrantNamespace:
                                  description: >-
                                    Look in the controller's --kuadrant-namespace, as kuadrant.io/v1 does, and not
                                    in the policy's.
                                  type: boolean
                                selector:
                                  description: The labels of the Secrets and ApiKeySets that hold the keys.
                                  properties:
                                    matchExpressions:
                                      description: Requirements that must all hold.
                                      items:
                                        properties:
                                          key:
                                            description: The label's name.
                                            type: string
                                          operator:
                                            description: How the label relates to the values.
                                            enum:
                                            - In
                                            - NotIn
                                            - Exists
                                            - DoesNotExist
                                            type: string
                                          values:
                                            description: For `In` and `NotIn`.
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      description: Labels that must all be present, with these values.
                                      type: object
                                  type: object
                              required:
                              - selector
                              type: object
                            bareChallenge:
                              description: >-
                                Leave `error="invalid_token"` out of the challenge to a refused token, as
                                Kuadrant does.
                              type: boolean
                            basic:
                              description: A user's name and password, from an htpasswd file.
                              properties:
                                htpasswdRef:
                                  description: Where the users and their hashed passwords are.
                                  properties:
                                    key:
                                      description: The entry in it. The default is .htpasswd.
                                      type: string
                                    name:
                                      description: A Secret in the policy's namespace.
                                      type: string
                                  required:
                                  - name
                                  type: object
                              required:
                              - htpasswdRef
                              type: object
                            cache:
                              description: For a rule that calls another service.
                              properties:
                                key:
                                  description: >-
                                    Requests with the same value and credential share an answer. By default only
                                    those with the same question do.
                                  properties:
                                    expression:
                                      description: A CEL expression.
                                      type: string
                                    selector:
                                      description: A path such as auth.identity.sub, or text with such paths in braces.
                                      type: string
                                    value:
                                      description: A constant.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                ttl:
                                  description: For how many seconds, up to 3600. The default is 60, or 10 without `cache`.
                                  minimum: 0
                                  type: integer
                              type: object
                            credentials:
                              description: "Where the key or token is. The default is `Authorization: Bearer`."
                              properties:
                                authorizationHeader:
                                  description: In the Authorization header, after a prefix.
                                  properties:
                                    prefix:
                                      description: Compared without regard to case. The default is Bearer.
                                      type: string
                                  type: object
                                cookie:
                                  description: A cookie.
                                  properties:
                                    name:
                                      description: Its name.
                                      minLength: 1
                                      type: string
                                  required:
                                  - name
                                  type: object
                                customHeader:
                                  description: The whole value of a header.
                                  properties:
                                    name:
                                      description: Its name.
                                      minLength: 1
                                      type: string
                                  required:
                                  - name
                                  type: object
                                queryString:
                                  description: A query parameter.
                                  properties:
                                    name:
                                      description: Its name.
                                      minLength: 1
                                      type: string
                                  required:
                                  - name
                                  type: object
                                strip:
                                  description: Remove the credential from the request, so that the backend does not get it.
                                  type: boolean
                                webSocketProtocol:
                                  description: >-
                                    An entry of Sec-WebSocket-Protocol, which is the only header that a browser
                                    lets a WebSocket set.
                                  properties:
                                    prefix:
                                      description: What the entry starts with, such as "bearer.". The rest of it is the credential.
                                      minLength: 1
                                      type: string
                                  required:
                                  - prefix
                                  type: object
                              type: object
                            defaults:
                              additionalProperties:
                                description: "A value: `expression`, else `selector`, else `value`."
                                properties:
                                  expression:
                                    description: A CEL expression.
                                    type: string
                                  selector:
                                    description: A path such as auth.identity.sub, or text with such paths in braces.
                                    type: string
                                  value:
                                    description: A constant.
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                              description: Identity properties to set where they are absent.
                              type: object
                            hmac:
                              description: A webhook's signature of its body.
                              properties:
                                previousSecretRef:
                                  description: Another that is accepted too, while the sender's is being changed.
                                  properties:
                                    key:
                                      description: The entry in it.
                                      type: string
                                    name:
                                      description: A Secret in the policy's namespace.
                                      type: string
                                  required:
                                  - name
                                  - key
                                  type: object
                                scheme:
                                  description: Whose way of signing it is.
                                  enum:
                                  - GitHub
                                  - Stripe
                                  - Slack
                                  - StandardWebhooks
                                  type: string
                                secretRef:
                                  description: The secret that the sender signs with, in the policy's namespace.
                                  properties:
                                    key:
                                      description: The entry in it.
                                      type: string
                                    name:
                                      description: A Secret in the policy's namespace.
                                      type: string
                                  required:
                                  - name
                                  - key
                                  type: object
                              required:
                              - scheme
                              - secretRef
                              type: object
                            jwt:
                              description: A signed JSON Web Token.
                              properties:
                                anyIssuer:
                                  description: With `issuerUrl`, do not check `iss`, as Kuadrant does not.
                                  type: boolean
                                audiences:
                                  description: Tokens must name one of these in `aud`.
                                  items:
                                    type: string
                                  type: array
                                issuer:
                                  description: >-
                                    The `iss` that tokens must have. With `issuerUrl`, the default is the issuer
                                    that it names.
                                  type: string
                                issuerUrl:
                                  description: An OpenID Connect issuer, whose discovery document says where its keys are.
                                  type: string
                                jwks:
                                  description: A JSON Web Key Set, as JSON text or as an object.
                                  x-kubernetes-preserve-unknown-fields: true
                                jwksUrl:
                                  description: The URL of a JSON Web Key Set.
                                  type: string
                                otherAudienceCode:
                                  description: "The status for a token that is good, but names none of `audiences`: 401, which is the default, or 403."
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                requireExpiry:
                                  description: >-
                                    Whether a token must have `exp`. The default is true. One that has it expires
                                    either way.
                                  type: boolean
                                timeout:
                                  description: "Has no effect: Postern fetches keys in the background, with a timeout of its own."
                                  minimum: 0
                                  type: integer
                                ttl:
                                  description: Seconds between refreshes of the keys. The default is 300.
                                  minimum: 0
                                  type: integer
                              type: object
                            kubernetesTokenReview:
                              description: A token that the API server accepts.
                              properties:
                                audiences:
                                  description: The token must be for one of these. The default is the request's host.
                                  items:
                                    type: string
                                  type: array
                                timeout:
                                  description: In milliseconds, up to 10000. The default is 5000.
                                  minimum: 0
                                  type: integer
                              type: object
                            metrics:
                              description: "Has no effect: verdicts are always counted."
                              type: boolean
                            oauth2Introspection:
                              description: A token that an OAuth 2.0 server says is active.
                              properties:
                                credentialsRef:
                                  description: A Secret in the policy's namespace, with `clientID` and `clientSecret`.
                                  properties:
                                    name:
                                      description: The Secret's name.
                                      type: string
                                  required:
                                  - name
                                  type: object
                                endpoint:
                                  description: The URL of the introspection endpoint.
                                  type: string
                                timeout:
                                  description: In milliseconds, up to 10000. The default is 5000.
                                  minimum: 0
                                  type: integer
                                tokenTypeHint:
                                  description: The default is access_token.
                                  type: string
                              required:
                              - endpoint
                              - credentialsRef
                              type: object
                            oidc:
                              description: Logs a browser in at an OpenID provider.
                              properties:
                                clientRef:
                                  description: >-
                                    A Secret in the policy's namespace with clientID and, unless the client is
                                    public, clientSecret.
                                  properties:
                                    name:
                                      description: The Secret's name.
                                      type: string
                                  required:
                                  - name
                                  type: object
                                cookieSecretRef:
                                  description: >-
                                    What the cookie's key is derived from, of at least 16 bytes. The default is the
                                    hub's own secret.
                                  properties:
                                    key:
                                      description: The entry in it.
                                      type: string
                                    name:
                                      description: A Secret in the policy's namespace.
                                      type: string
                                  required:
                                  - name
                                  - key
                                  type: object
                                forwardAccessToken:
                                  description: "The backend gets the user's access token, as `Authorization: Bearer`."
                                  type: boolean
                                issuerUrl:
                                  description: The OpenID provider, whose discovery document says where its endpoints are.
                                  type: string
                                logoutPath:
                                  description: The path that logs the user out. The default is /oauth2/logout.
                                  type: string
                                parameters:
                                  additionalProperties:
                                    type: string
                                  description: More parameters for the provider's login page, such as audience or prompt.
                                  type: object
                                postLogoutUrl:
                                  description: Where the browser goes after a logout. The provider must know this URL.
                                  type: string
                                previousCookieSecretRef:
                                  description: The one before it, whose sessions go on while the key is rotated.
                                  properties:
                                    key:
                                      description: The entry in it.
                                      type: string
                                    name:
                                      description: A Secret in the policy's namespace.
                                      type: string
                                  required:
                                  - name
                                  - key
                                  type: object
                                redirectUrl:
                                  description: "Where the provider sends the browser back to: a path, or a whole URL. The default is /oauth2/callback."
                                  type: string
                                scopes:
                                  description: The scopes to ask for beside openid.
                                  items:
                                    type: string
                                  type: array
                              required:
                              - issuerUrl
                              - clientRef
                              type: object
                            overrides:
                              additionalProperties:
                                description: "A value: `expression`, else `selector`, else `value`."
                                properties:
                                  expression:
                                    description: A CEL expression.
                                    type: string
                                  selector:
                                    description: A path such as auth.identity.sub, or text with such paths in braces.
                                    type: string
                                  value:
                                    description: A constant.
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                              description: Identity properties to set always.
                              type: object
                            plain:
                              description: Takes the identity from the request, unverified.
                              properties:
                                expression:
                                  description: A CEL expression.
                                  type: string
                                selector:
                                  description: A path such as auth.identity.sub, or text with such paths in braces.
                                  type: string
                                value:
                                  description: A constant.
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                            priority:
                              description: Lower runs first.
                              type: integer
                            routeSelectors:
                              description: The rule applies only to these rules of the HTTPRoute.
                              items:
                                description: >-
                                  Picks the rules of an HTTPRoute that have a match with all that one of these
                                  states.
                                properties:
                                  hostnames:
                                    description: Only on these of the route's hostnames.
                                    items:
                                      type: string
                                    type: array
                                  matches:
                                    description: As in an HTTPRoute. With none, every rule.
                                    items:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                type: object
                              type: array
                            when:
                              description: The rule applies only to requests that meet all of these.
                              items:
                                description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                                properties:
                                  all:
                                    description: Conditions that must all hold.
                                    items:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                  any:
                                    description: Conditions of which one must hold.
                                    items:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                  operator:
                                    description: How to compare the selector's value.
                                    enum:
                                    - eq
                                    - neq
                                    - incl
                                    - excl
                                    - matches
                                    - startswith
                                    - endswith
                                    type: string
                                  patternRef:
                                    description: The name of an entry of `patterns`.
                                    type: string
                                  predicate:
                                    description: A CEL expression that must be true.
                                    type: string
                                  selector:
                                    description: A path to the value to compare, such as auth.identity.group.
                                    type: string
                                  value:
                                    description: The text to compare with.
                                    type: string
                                type: object
                              type: array
                            x509:
                              description: A client certificate from a CA that a Secret holds.
                              properties:
                                allNamespaces:
                                  description: As for API keys.
                                  type: boolean
                                kuadrantNamespace:
                                  description: As for API keys.
                                  type: boolean
                                selector:
                                  description: The labels of the Secrets that hold the CAs, under `tls.crt` or else `ca.crt`.
                                  properties:
                                    matchExpressions:
                                      description: Requirements that must all hold.
                                      items:
                                        properties:
                                          key:
                                            description: The label's name.
                                            type: string
                                          operator:
                                            description: How the label relates to the values.
                                            enum:
                                            - In
                                            - NotIn
                                            - Exists
                                            - DoesNotExist
                                            type: string
                                          values:
                                            description: For `In` and `NotIn`.
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      description: Labels that must all be present, with these values.
                                      type: object
                                  type: object
                                source:
                                  description: Where the certificate is. The default is X-Forwarded-Client-Cert.
                                  properties:
                                    clientCertHeader:
                                      description: A header in the form of RFC 9440.
                                      type: string
                                    expression:
                                      description: CEL that gives URL-encoded PEM.
                                      type: string
                                    xfccHeader:
                                      description: A header in the form of X-Forwarded-Client-Cert.
                                      type: string
                                  type: object
                              required:
                              - selector
                              type: object
                          type: object
                        description: >-
                          Ways to learn who the caller is, by name. The first that succeeds wins; if none
                          does, 401.
                        type: object
                      authorization:
                        additionalProperties:
                          description: A check on the caller.
                          properties:
                            cache:
                              description: For a rule that calls another service.
                              properties:
                                key:
                                  description: >-
                                    Requests with the same value and credential share an answer. By default only
                                    those with the same question do.
                                  properties:
                                    expression:
                                      description: A CEL expression.
                                      type: string
                                    selector:
                                      description: A path such as auth.identity.sub, or text with such paths in braces.
                                      type: string
                                    value:
                                      description: A constant.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                ttl:
                                  description: For how many seconds, up to 3600. The default is 60, or 10 without `cache`.
                                  minimum: 0
                                  type: integer
                              type: object
                            ip:
                              description: Lists that the client's address must be in, or must not.
                              properties:
                                allow:
                                  description: >-
                                    Addresses or CIDRs, of IPv4 or IPv6. If there is such a list, only these
                                    clients pass.
                                  items:
                                    type: string
                                  type: array
                                deny:
                                  description: These clients are refused, even if `allow` has them.
                                  items:
                                    type: string
                                  type: array
                              type: object
                            kubernetesSubjectAccessReview:
                              description: What Kubernetes' RBAC must allow.
                              properties:
                                authorizationGroups:
                                  description: The user's groups, as a value. It takes the place of `groups`.
                                  properties:
                                    expression:
                                      description: A CEL expression.
                                      type: string
                                    selector:
                                      description: A path such as auth.identity.sub, or text with such paths in braces.
                                      type: string
                                    value:
                                      description: A constant.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                groups:
                                  description: The user's groups, as constants.
                                  items:
                                    type: string
                                  type: array
                                resourceAttributes:
                                  description: What the user must be allowed. Without it, the request's method on its path.
                                  properties:
                                    group:
                                      description: The API group.
                                      properties:
                                        expression:
                                          description: A CEL expression.
                                          type: string
                                        selector:
                                          description: A path such as auth.identity.sub, or text with such paths in braces.
                                          type: string
                                        value:
                                          description: A constant.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                    name:
                                      description: The object's name.
                                      properties:
                                        expression:
                                          description: A CEL expression.
                                          type: string
                                        selector:
                                          description: A path such as auth.identity.sub, or text with such paths in braces.
                                          type: string
                                        value:
                                          description: A constant.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                    namespace:
                                      description: The object's namespace.
                                      properties:
                                        expression:
                                          description: A CEL expression.
                                          type: string
                                        selector:
                                          description: A path such as auth.identity.sub, or text with such paths in braces.
                                          type: string
                                        value:
                                          description: A constant.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                    resource:
                                      description: The resource, in the plural.
                                      properties:
                                        expression:
                                          description: A CEL expression.
                                          type: string
                                        selector:
                                          description: A path such as auth.identity.sub, or text with such paths in braces.
                                          type: string
                                        value:
                                          description: A constant.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                    subresource:
                                      description: The subresource.
                                      properties:
                                        expression:
                                          description: A CEL expression.
                                          type: string
                                        selector:
                                          description: A path such as auth.identity.sub, or text with such paths in braces.
                                          type: string
                                        value:
                                          description: A constant.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                    verb:
                                      description: The verb.
                                      properties:
                                        expression:
                                          description: A CEL expression.
                                          type: string
                                        selector:
                                          description: A path such as auth.identity.sub, or text with such paths in braces.
                                          type: string
                                        value:
                                          description: A constant.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                  type: object
                                timeout:
                                  description: In milliseconds, up to 10000. The default is 5000.
                                  minimum: 0
                                  type: integer
                                user:
                                  description: The user to ask about.
                                  properties:
                                    expression:
                                      description: A CEL expression.
                                      type: string
                                    selector:
                                      description: A path such as auth.identity.sub, or text with such paths in braces.
                                      type: string
                                    value:
                                      description: A constant.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                              type: object
                            metrics:
                              description: "Has no effect: verdicts are always counted."
                              type: boolean
                            opa:
                              description: A Rego program whose `allow` must be true.
                              properties:
                                allValues:
                                  description: Give later rules all the program's values, as `auth.authorization.<name>`.
                                  type: boolean
                                externalPolicy:
                                  description: Where to fetch the program.
                                  properties:
                                    body:
                                      description: The whole body.
                                      properties:
                                        expression:
                                          description: A CEL expression.
                                          type: string
                                        selector:
                                          description: A path such as auth.identity.sub, or text with such paths in braces.
                                          type: string
                                        value:
                                          description: A constant.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                    bodyParameters:
                                      additionalProperties:
                                        description: "A value: `expression`, else `selector`, else `value`."
                                        properties:
                                          expression:
                                            description: A CEL expression.
                                            type: string
                                          selector:
                                            description: A path such as auth.identity.sub, or text with such paths in braces.
                                            type: string
                                          value:
                                            description: A constant.
                                            x-kubernetes-preserve-unknown-fields: true
                                        type: object
                                      description: The body's fields, if there is no `body`.
                                      type: object
                                    contentType:
                                      description: How the fields are encoded. The default is a form.
                                      enum:
                                      - application/x-www-form-urlencoded
                                      - application/json
                                      type: string
                                    credentials:
                                      description: "Where to put the secret or the token. The default is `Authorization: Bearer`."
                                      properties:
                                        authorizationHeader:
                                          description: In the Authorization header, after a prefix.
                                          properties:
                                            prefix:
                                              description: Compared without regard to case. The default is Bearer.
                                              type: string
                                          type: object
                                        cookie:
                                          description: A cookie.
                                          properties:
                                            name:
                                              description: Its name.
                                              minLength: 1
                                              type: string
                                          required:
                                          - name
                                          type: object
                                        customHeader:
                                          description: The whole value of a header.
                                          properties:
                                            name:
                                              description: Its name.
                                              minLength: 1
                                              type: string
                                          required:
                                          - name
                                          type: object
                                        queryString:
                                          description: A query parameter.
                                          properties:
                                            name:
                                              description: Its name.
                                              minLength: 1
                                              type: string
                                          required:
                                          - name
                                          type: object
                                        strip:
                                          description: Remove the credential from the request, so that the backend does not get it.
                                          type: boolean
                                        webSocketProtocol:
                                          description: >-
                                            An entry of Sec-WebSocket-Protocol, which is the only header that a browser
                                            lets a WebSocket set.
                                          properties:
                                            prefix:
                                              description: What the entry starts with, such as "bearer.". The rest of it is the credential.
                                              minLength: 1
                                              type: string
                                          required:
                                          - prefix
                                          type: object
                                      type: object
                                    headers:
                                      additionalProperties:
                                        description: "A value: `expression`, else `selector`, else `value`."
                                        properties:
                                          expression:
                                            description: A CEL expression.
                                            type: string
                                          selector:
                                            description: A path such as auth.identity.sub, or text with such paths in braces.
                                            type: string
                                          value:
                                            description: A constant.
                                            x-kubernetes-preserve-unknown-fields: true
                                        type: object
                                      description: Headers, by name.
                                      type: object
                                    method:
                                      description: The default is GET.
                                      type: string
                                    oauth2:
                                      description: Get a token with OAuth 2.0 client credentials, and send that.
                                      properties:
                                        cache:
                                          description: Reuse the token until it expires. The default is true.
                                          type: boolean
                                        clientId:
                                          description: The client's name.
                                          type: string
                                        clientSecretRef:
                                          description: The client's secret.
                                          properties:
                                            key:
                                              description: The entry in it.
                                              type: string
                                            name:
                                              description: A Secret in the policy's namespace.
                                              type: string
                                          required:
                                          - name
                                          - key
                                          type: object
                                        extraParams:
                                          additionalProperties:
                                            type: string
                                          description: More fields for the request.
                                          type: object
                                        scopes:
                                          description: The scopes to ask for.
                                          items:
                                            type: string
                                          type: array
                                        tokenUrl:
                                          description: Where to get the token.
                                          type: string
                                      required:
                                      - tokenUrl
                                      - clientId
                                      - clientSecretRef
                                      type: object
                                    sharedSecretRef:
                                      description: A secret to send.
                                      properties:
                                        key:
                                          description: The entry in it.
                                          type: string
                                        name:
                                          description: A Secret in the policy's namespace.
                                          type: string
                                      required:
                                      - name
                                      - key
                                      type: object
                                    timeout:
                                      description: In milliseconds, up to 10000. The default is 5000.
                                      minimum: 0
                                      type: integer
                                    ttl:
                                      description: "For `externalPolicy`: seconds between fetches of the program. The default is 300."
                                      minimum: 0
                                      type: integer
                                    url:
                                      description: A URL, which may have selectors in braces.
                                      type: string
                                    urlExpression:
                                      description: CEL that gives the URL.
                                      type: string
                                  type: object
                                rego:
                                  description: The program, without a `package` line.
                                  type: string
                                version:
                                  description: Rego's syntax. The default is v0.
                                  enum:
                                  - v0
                                  - v1
                                  type: string
                              type: object
                            patternMatching:
                              description: Conditions on the request and the identity.
                              properties:
                                patterns:
                                  description: All must hold. One that cannot be evaluated denies.
                                  items:
                                    description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                                    properties:
                                      all:
                                        description: Conditions that must all hold.
                                        items:
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        type: array
                                      any:
                                        description: Conditions of which one must hold.
                                        items:
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        type: array
                                      operator:
                                        description: How to compare the selector's value.
                                        enum:
                                        - eq
                                        - neq
                                        - incl
                                        - excl
                                        - matches
                                        - startswith
                                        - endswith
                                        type: string
                                      patternRef:
                                        description: The name of an entry of `patterns`.
                                        type: string
                                      predicate:
                                        description: A CEL expression that must be true.
                                        type: string
                                      selector:
                                        description: A path to the value to compare, such as auth.identity.group.
                                        type: string
                                      value:
                                        description: The text to compare with.
                                        type: string
                                    type: object
                                  type: array
                              required:
                              - patterns
                              type: object
                            priority:
                              description: Lower runs first.
                              type: integer
                            routeSelectors:
                              description: The rule applies only to these rules of the HTTPRoute.
                              items:
                                description: >-
                                  Picks the rules of an HTTPRoute that have a match with all that one of these
                                  states.
                                properties:
                                  hostnames:
                                    description: Only on these of the route's hostnames.
                                    items:
                                      type: string
                                    type: array
                                  matches:
                                    description: As in an HTTPRoute. With none, every rule.
                                    items:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                type: object
                              type: array
                            spicedb:
                              description: A permission that SpiceDB must confirm.
                              properties:
                                endpoint:
                                  description: The host and port of its gRPC interface.
                                  type: string
                                insecure:
                                  description: Connect without TLS.
                                  type: boolean
                                permission:
                                  description: The permission's name.
                                  properties:
                                    expression:
                                      description: A CEL expression.
                                      type: string
                                    selector:
                                      description: A path such as auth.identity.sub, or text with such paths in braces.
                                      type: string
                                    value:
                                      description: A constant.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                resource:
                                  description: What the permission is on.
                                  properties:
                                    kind:
                                      description: Its type.
                                      properties:
                                        expression:
                                          description: A CEL expression.
                                          type: string
                                        selector:
                                          description: A path such as auth.identity.sub, or text with such paths in braces.
                                          type: string
                                        value:
                                          description: A constant.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                    name:
                                      description: Its id.
                                      properties:
                                        expression:
                                          description: A CEL expression.
                                          type: string
                                        selector:
                                          description: A path such as auth.identity.sub, or text with such paths in braces.
                                          type: string
                                        value:
                                          description: A constant.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                  required:
                                  - kind
                                  - name
                                  type: object
                                sharedSecretRef:
                                  description: Its preshared key.
                                  properties:
                                    key:
                                      description: The entry in it.
                                      type: string
                                    name:
                                      description: A Secret in the policy's namespace.
                                      type: string
                                  required:
                                  - name
                                  - key
                                  type: object
                                subject:
                                  description: Who must have the permission.
                                  properties:
                                    kind:
                                      description: Its type.
                                      properties:
                                        expression:
                                          description: A CEL expression.
                                          type: string
                                        selector:
                                          description: A path such as auth.identity.sub, or text with such paths in braces.
                                          type: string
                                        value:
                                          description: A constant.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                    name:
                                      description: Its id.
                                      properties:
                                        expression:
                                          description: A CEL expression.
                                          type: string
                                        selector:
                                          description: A path such as auth.identity.sub, or text with such paths in braces.
                                          type: string
                                        value:
                                          description: A constant.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                  required:
                                  - kind
                                  - name
                                  type: object
                                timeout:
                                  description: In milliseconds, up to 10000. The default is 5000.
                                  minimum: 0
                                  type: integer
                              type: object
                            when:
                              description: The rule applies only to requests that meet all of these.
                              items:
                                description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                                properties:
                                  all:
                                    description: Conditions that must all hold.
                                    items:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                  any:
                                    description: Conditions of which one must hold.
                                    items:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                  operator:
                                    description: How to compare the selector's value.
                                    enum:
                                    - eq
                                    - neq
                                    - incl
                                    - excl
                                    - matches
                                    - startswith
                                    - endswith
                                    type: string
                                  patternRef:
                                    description: The name of an entry of `patterns`.
                                    type: string
                                  predicate:
                                    description: A CEL expression that must be true.
                                    type: string
                                  selector:
                                    description: A path to the value to compare, such as auth.identity.group.
                                    type: string
                                  value:
                                    description: The text to compare with.
                                    type: string
                                type: object
                              type: array
                          type: object
                        description: Checks on the caller, by name. All must pass, or 403.
                        type: object
                      callbacks:
                        additionalProperties:
                          description: A call that decides nothing.
                          properties:
                            cache:
                              description: For a rule that calls another service.
                              properties:
                                key:
                                  description: >-
                                    Requests with the same value and credential share an answer. By default only
                                    those with the same question do.
                                  properties:
                                    expression:
                                      description: A CEL expression.
                                      type: string
                                    selector:
                                      description: A path such as auth.identity.sub, or text with such paths in braces.
                                      type: string
                                    value:
                                      description: A constant.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                ttl:
                                  description: For how many seconds, up to 3600. The default is 60, or 10 without `cache`.
                                  minimum: 0
                                  type: integer
                              type: object
                            http:
                              description: The request to make.
                              properties:
                                body:
                                  description: The whole body.
                                  properties:
                                    expression:
                                      description: A CEL expression.
                                      type: string
                                    selector:
                                      description: A path such as auth.identity.sub, or text with such paths in braces.
                                      type: string
                                    value:
                                      description: A constant.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                bodyParameters:
                                  additionalProperties:
                                    description: "A value: `expression`, else `selector`, else `value`."
                                    properties:
                                      expression:
                                        description: A CEL expression.
                                        type: string
                                      selector:
                                        description: A path such as auth.identity.sub, or text with such paths in braces.
                                        type: string
                                      value:
                                        description: A constant.
                                        x-kubernetes-preserve-unknown-fields: true
                                    type: object
                                  description: The body's fields, if there is no `body`.
                                  type: object
                                contentType:
                                  description: How the fields are encoded. The default is a form.
                                  enum:
                                  - application/x-www-form-urlencoded
                                  - application/json
                                  type: string
                                credentials:
                                  description: "Where to put the secret or the token. The default is `Authorization: Bearer`."
                                  properties:
                                    authorizationHeader:
                                      description: In the Authorization header, after a prefix.
                                      properties:
                                        prefix:
                                          description: Compared without regard to case. The default is Bearer.
                                          type: string
                                      type: object
                                    cookie:
                                      description: A cookie.
                                      properties:
                                        name:
                                          description: Its name.
                                          minLength: 1
                                          type: string
                                      required:
                                      - name
                                      type: object
                                    customHeader:
                                      description: The whole value of a header.
                                      properties:
                                        name:
                                          description: Its name.
                                          minLength: 1
                                          type: string
                                      required:
                                      - name
                                      type: object
                                    queryString:
                                      description: A query parameter.
                                      properties:
                                        name:
                                          description: Its name.
                                          minLength: 1
                                          type: string
                                      required:
                                      - name
                                      type: object
                                    strip:
                                      description: Remove the credential from the request, so that the backend does not get it.
                                      type: boolean
                                    webSocketProtocol:
                                      description: >-
                                        An entry of Sec-WebSocket-Protocol, which is the only header that a browser
                                        lets a WebSocket set.
                                      properties:
                                        prefix:
                                          description: What the entry starts with, such as "bearer.". The rest of it is the credential.
                                          minLength: 1
                                          type: string
                                      required:
                                      - prefix
                                      type: object
                                  type: object
                                headers:
                                  additionalProperties:
                                    description: "A value: `expression`, else `selector`, else `value`."
                                    properties:
                                      expression:
                                        description: A CEL expression.
                                        type: string
                                      selector:
                                        description: A path such as auth.identity.sub, or text with such paths in braces.
                                        type: string
                                      value:
                                        description: A constant.
                                        x-kubernetes-preserve-unknown-fields: true
                                    type: object
                                  description: Headers, by name.
                                  type: object
                                method:
                                  description: The default is GET.
                                  type: string
                                oauth2:
                                  description: Get a token with OAuth 2.0 client credentials, and send that.
                                  properties:
                                    cache:
                                      description: Reuse the token until it expires. The default is true.
                                      type: boolean
                                    clientId:
                                      description: The client's name.
                                      type: string
                                    clientSecretRef:
                                      description: The client's secret.
                                      properties:
                                        key:
                                          description: The entry in it.
                                          type: string
                                        name:
                                          description: A Secret in the policy's namespace.
                                          type: string
                                      required:
                                      - name
                                      - key
                                      type: object
                                    extraParams:
                                      additionalProperties:
                                        type: string
                                      description: More fields for the request.
                                      type: object
                                    scopes:
                                      description: The scopes to ask for.
                                      items:
                                        type: string
                                      type: array
                                    tokenUrl:
                                      description: Where to get the token.
                                      type: string
                                  required:
                                  - tokenUrl
                                  - clientId
                                  - clientSecretRef
                                  type: object
                                sharedSecretRef:
                                  description: A secret to send.
                                  properties:
                                    key:
                                      description: The entry in it.
                                      type: string
                                    name:
                                      description: A Secret in the policy's namespace.
                                      type: string
                                  required:
                                  - name
                                  - key
                                  type: object
                                timeout:
                                  description: In milliseconds, up to 10000. The default is 5000.
                                  minimum: 0
                                  type: integer
                                ttl:
                                  description: "For `externalPolicy`: seconds between fetches of the program. The default is 300."
                                  minimum: 0
                                  type: integer
                                url:
                                  description: A URL, which may have selectors in braces.
                                  type: string
                                urlExpression:
                                  description: CEL that gives the URL.
                                  type: string
                              type: object
                            metrics:
                              description: "Has no effect: verdicts are always counted."
                              type: boolean
                            priority:
                              description: Lower runs first.
                              type: integer
                            routeSelectors:
                              description: The rule applies only to these rules of the HTTPRoute.
                              items:
                                description: >-
                                  Picks the rules of an HTTPRoute that have a match with all that one of these
                                  states.
                                properties:
                                  hostnames:
                                    description: Only on these of the route's hostnames.
                                    items:
                                      type: string
                                    type: array
                                  matches:
                                    description: As in an HTTPRoute. With none, every rule.
                                    items:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                type: object
                              type: array
                            when:
                              description: The rule applies only to requests that meet all of these.
                              items:
                                description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                                properties:
                                  all:
                                    description: Conditions that must all hold.
                                    items:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                  any:
                                    description: Conditions of which one must hold.
                                    items:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                  operator:
                                    description: How to compare the selector's value.
                                    enum:
                                    - eq
                                    - neq
                                    - incl
                                    - excl
                                    - matches
                                    - startswith
                                    - endswith
                                    type: string
                                  patternRef:
                                    description: The name of an entry of `patterns`.
                                    type: string
                                  predicate:
                                    description: A CEL expression that must be true.
                                    type: string
                                  selector:
                                    description: A path to the value to compare, such as auth.identity.group.
                                    type: string
                                  value:
                                    description: The text to compare with.
                                    type: string
                                type: object
                              type: array
                          type: object
                        description: Calls to make after the verdict, whatever it is.
                        type: object
                      metadata:
                        additionalProperties:
                          description: One of `http`, `userInfo` or `uma`.
                          properties:
                            cache:
                              description: For a rule that calls another service.
                              properties:
                                key:
                                  description: >-
                                    Requests with the same value and credential share an answer. By default only
                                    those with the same question do.
                                  properties:
                                    expression:
                                      description: A CEL expression.
                                      type: string
                                    selector:
                                      description: A path such as auth.identity.sub, or text with such paths in braces.
                                      type: string
                                    value:
                                      description: A constant.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                ttl:
                                  description: For how many seconds, up to 3600. The default is 60, or 10 without `cache`.
                                  minimum: 0
                                  type: integer
                              type: object
                            http:
                              description: The answer to a request.
                              properties:
                                body:
                                  description: The whole body.
                                  properties:
                                    expression:
                                      description: A CEL expression.
                                      type: string
                                    selector:
                                      description: A path such as auth.identity.sub, or text with such paths in braces.
                                      type: string
                                    value:
                                      description: A constant.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                bodyParameters:
                                  additionalProperties:
                                    description: "A value: `expression`, else `selector`, else `value`."
                                    properties:
                                      expression:
                                        description: A CEL expression.
                                        type: string
                                      selector:
                                        description: A path such as auth.identity.sub, or text with such paths in braces.
                                        type: string
                                      value:
                                        description: A constant.
                                        x-kubernetes-preserve-unknown-fields: true
                                    type: object
                                  description: The body's fields, if there is no `body`.
                                  type: object
                                contentType:
                                  description: How the fields are encoded. The default is a form.
                                  enum:
                                  - application/x-www-form-urlencoded
                                  - application/json
                                  type: string
                                credentials:
                                  description: "Where to put the secret or the token. The default is `Authorization: Bearer`."
                                  properties:
                                    authorizationHeader:
                                      description: In the Authorization header, after a prefix.
                                      properties:
                                        prefix:
                                          description: Compared without regard to case. The default is Bearer.
                                          type: string
                                      type: object
                                    cookie:
                                      description: A cookie.
                                      properties:
                                        name:
                                          description: Its name.
                                          minLength: 1
                                          type: string
                                      required:
                                      - name
                                      type: object
                                    customHeader:
                                      description: The whole value of a header.
                                      properties:
                                        name:
                                          description: Its name.
                                          minLength: 1
                                          type: string
                                      required:
                                      - name
                                      type: object
                                    queryString:
                                      description: A query parameter.
                                      properties:
                                        name:
                                          description: Its name.
                                          minLength: 1
                                          type: string
                                      required:
                                      - name
                                      type: object
                                    strip:
                                      description: Remove the credential from the request, so that the backend does not get it.
                                      type: boolean
                                    webSocketProtocol:
                                      description: >-
                                        An entry of Sec-WebSocket-Protocol, which is the only header that a browser
                                        lets a WebSocket set.
                                      properties:
                                        prefix:
                                          description: What the entry starts with, such as "bearer.". The rest of it is the credential.
                                          minLength: 1
                                          type: string
                                      required:
                                      - prefix
                                      type: object
                                  type: object
                                headers:
                                  additionalProperties:
                                    description: "A value: `expression`, else `selector`, else `value`."
                                    properties:
                                      expression:
                                        description: A CEL expression.
                                        type: string
                                      selector:
                                        description: A path such as auth.identity.sub, or text with such paths in braces.
                                        type: string
                                      value:
                                        description: A constant.
                                        x-kubernetes-preserve-unknown-fields: true
                                    type: object
                                  description: Headers, by name.
                                  type: object
                                method:
                                  description: The default is GET.
                                  type: string
                                oauth2:
                                  description: Get a token with OAuth 2.0 client credentials, and send that.
                                  properties:
                                    cache:
                                      description: Reuse the token until it expires. The default is true.
                                      type: boolean
                                    clientId:
                                      description: The client's name.
                                      type: string
                                    clientSecretRef:
                                      description: The client's secret.
                                      properties:
                                        key:
                                          description: The entry in it.
                                          type: string
                                        name:
                                          description: A Secret in the policy's namespace.
                                          type: string
                                      required:
                                      - name
                                      - key
                                      type: object
                                    extraParams:
                                      additionalProperties:
                                        type: string
                                      description: More fields for the request.
                                      type: object
                                    scopes:
                                      description: The scopes to ask for.
                                      items:
                                        type: string
                                      type: array
                                    tokenUrl:
                                      description: Where to get the token.
                                      type: string
                                  required:
                                  - tokenUrl
                                  - clientId
                                  - clientSecretRef
                                  type: object
                                sharedSecretRef:
                                  description: A secret to send.
                                  properties:
                                    key:
                                      description: The entry in it.
                                      type: string
                                    name:
                                      description: A Secret in the policy's namespace.
                                      type: string
                                  required:
                                  - name
                                  - key
                                  type: object
                                timeout:
                                  description: In milliseconds, up to 10000. The default is 5000.
                                  minimum: 0
                                  type: integer
                                ttl:
                                  description: "For `externalPolicy`: seconds between fetches of the program. The default is 300."
                                  minimum: 0
                                  type: integer
                                url:
                                  description: A URL, which may have selectors in braces.
                                  type: string
                                urlExpression:
                                  description: CEL that gives the URL.
                                  type: string
                              type: object
                            metrics:
                              description: "Has no effect: verdicts are always counted."
                              type: boolean
                            priority:
                              description: Lower runs first.
                              type: integer
                            routeSelectors:
                              description: The rule applies only to these rules of the HTTPRoute.
                              items:
                                description: >-
                                  Picks the rules of an HTTPRoute that have a match with all that one of these
                                  states.
                                properties:
                                  hostnames:
                                    description: Only on these of the route's hostnames.
                                    items:
                                      type: string
                                    type: array
                                  matches:
                                    description: As in an HTTPRoute. With none, every rule.
                                    items:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                type: object
                              type: array
                            uma:
                              description: The resources that a UMA server has for the request's path.
                              properties:
                                credentialsRef:
                                  description: A Secret in the policy's namespace with clientID and clientSecret.
                                  properties:
                                    name:
                                      description: The Secret's name.
                                      type: string
                                  required:
                                  - name
                                  type: object
                                endpoint:
                                  description: The server's issuer, under which its discovery document is.
                                  type: string
                                timeout:
                                  description: In milliseconds, up to 10000. The default is 5000.
                                  minimum: 0
                                  type: integer
                              required:
                              - endpoint
                              - credentialsRef
                              type: object
                            userInfo:
                              description: What an OpenID Connect provider says of the caller's token.
                              properties:
                                identitySource:
                                  description: An authentication rule of this policy that has an `issuerUrl`.
                                  type: string
                                timeout:
                                  description: In milliseconds, up to 10000. The default is 5000.
                                  minimum: 0
                                  type: integer
                                userInfoUrl:
                                  description: The endpoint itself, which gets the request's bearer token.
                                  type: string
                              type: object
                            when:
                              description: The rule applies only to requests that meet all of these.
                              items:
                                description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                                properties:
                                  all:
                                    description: Conditions that must all hold.
                                    items:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                  any:
                                    description: Conditions of which one must hold.
                                    items:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                  operator:
                                    description: How to compare the selector's value.
                                    enum:
                                    - eq
                                    - neq
                                    - incl
                                    - excl
                                    - matches
                                    - startswith
                                    - endswith
                                    type: string
                                  patternRef:
                                    description: The name of an entry of `patterns`.
                                    type: string
                                  predicate:
                                    description: A CEL expression that must be true.
                                    type: string
                                  selector:
                                    description: A path to the value to compare, such as auth.identity.group.
                                    type: string
                                  value:
                                    description: The text to compare with.
                                    type: string
                                type: object
                              type: array
                          type: object
                        description: >-
                          What to fetch about the caller, as `auth.metadata.<name>`. One that fails is
                          absent.
                        type: object
                      response:
                        description: What the backend and a refused caller are told.
                        properties:
                          protectedResource:
                            description: >-
                              Serves the route's OAuth metadata (RFC 9728), and names it in each 401, as
                              MCP's clients expect.
                            properties:
                              authorizationServers:
                                description: >-
                                  The URLs of the servers that issue its tokens. The default is the `issuerUrl`
                                  of each `jwt` rule.
                                items:
                                  type: string
                                type: array
                              resource:
                                description: The resource's URL. The default is the one that the client has used.
                                type: string
                              scopes:
                                description: The scopes that a client should ask for.
                                items:
                                  type: string
                                type: array
                            type: object
                          success:
                            description: What is passed on when the request is admitted.
                            properties:
                              filters:
                                additionalProperties:
                                  description: One of `plain`, `json`, `wristband` or `secretRef`.
                                  properties:
                                    cache:
                                      description: For a rule that calls another service.
                                      properties:
                                        key:
                                          description: >-
                                            Requests with the same value and credential share an answer. By default only
                                            those with the same question do.
                                          properties:
                                            expression:
                                              description: A CEL expression.
                                              type: string
                                            selector:
                                              description: A path such as auth.identity.sub, or text with such paths in braces.
                                              type: string
                                            value:
                                              description: A constant.
                                              x-kubernetes-preserve-unknown-fields: true
                                          type: object
                                        ttl:
                                          description: For how many seconds, up to 3600. The default is 60, or 10 without `cache`.
                                          minimum: 0
                                          type: integer
                                      type: object
                                    json:
                                      description: An object.
                                      properties:
                                        properties:
                                          additionalProperties:
                                            description: "A value: `expression`, else `selector`, else `value`."
                                            properties:
                                              expression:
                                                description: A CEL expression.
                                                type: string
                                              selector:
                                                description: A path such as auth.identity.sub, or text with such paths in braces.
                                                type: string
                                              value:
                                                description: A constant.
                                                x-kubernetes-preserve-unknown-fields: true
                                            type: object
                                          description: The object's properties. One that has no value is left out.
                                          type: object
                                      required:
                                      - properties
                                      type: object
                                    key:
                                      description: The name to use in place of the entry's own.
                                      type: string
                                    metrics:
                                      description: "Has no effect: verdicts are always counted."
                                      type: boolean
                                    plain:
                                      description: One value. In a header, a list is joined by commas.
                                      properties:
                                        expression:
                                          description: A CEL expression.
                                          type: string
                                        selector:
                                          description: A path such as auth.identity.sub, or text with such paths in braces.
                                          type: string
                                        value:
                                          description: A constant.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                    priority:
                                      description: Lower runs first.
                                      type: integer
                                    routeSelectors:
                                      description: The rule applies only to these rules of the HTTPRoute.
                                      items:
                                        description: >-
                                          Picks the rules of an HTTPRoute that have a match with all that one of these
                                          states.
                                        properties:
                                          hostnames:
                                            description: Only on these of the route's hostnames.
                                            items:
                                              type: string
                                            type: array
                                          matches:
                                            description: As in an HTTPRoute. With none, every rule.
                                            items:
                                              type: object
                                              x-kubernetes-preserve-unknown-fields: true
                                            type: array
                                        type: object
                                      type: array
                                    secretRef:
                                      description: "For a header only: a value that no config, log or expression ever has."
                                      properties:
                                        key:
                                          description: The entry in it.
                                          type: string
                                        name:
                                          description: A Secret in the policy's namespace.
                                          type: string
                                        namespaces:
                                          description: >-
                                            Further namespaces whose routes get the header, beside the policy's own and
                                            those of its Tenant.
                                          items:
                                            type: string
                                          type: array
                                        prefix:
                                          description: Text to put before the value, such as "Bearer ".
                                          type: string
                                      required:
                                      - name
                                      - key
                                      type: object
                                    when:
                                      description: The rule applies only to requests that meet all of these.
                                      items:
                                        description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                                        properties:
                                          all:
                                            description: Conditions that must all hold.
                                            items:
                                              type: object
                                              x-kubernetes-preserve-unknown-fields: true
                                            type: array
                                          any:
                                            description: Conditions of which one must hold.
                                            items:
                                              type: object
                                              x-kubernetes-preserve-unknown-fields: true
                                            type: array
                                          operator:
                                            description: How to compare the selector's value.
                                            enum:
                                            - eq
                                            - neq
                                            - incl
                                            - excl
                                            - matches
                                            - startswith
                                            - endswith
                                            type: string
                                          patternRef:
                                            description: The name of an entry of `patterns`.
                                            type: string
                                          predicate:
                                            description: A CEL expression that must be true.
                                            type: string
                                          selector:
                                            description: A path to the value to compare, such as auth.identity.group.
                                            type: string
                                          value:
                                            description: The text to compare with.
                                            type: string
                                        type: object
                                      type: array
                                    wristband:
                                      description: A JWT that the hub signs.
                                      properties:
                                        customClaims:
                                          additionalProperties:
                                            description: "A value: `expression`, else `selector`, else `value`."
                                            properties:
                                              expression:
                                                description: A CEL expression.
                                                type: string
                                              selector:
                                                description: A path such as auth.identity.sub, or text with such paths in braces.
                                                type: string
                                              value:
                                                description: A constant.
                                                x-kubernetes-preserve-unknown-fields: true
                                            type: object
                                          description: Its claims beside iss, iat, exp and sub.
                                          type: object
                                        issuer:
                                          description: The token's `iss`.
                                          type: string
                                        kuadrantNamespace:
                                          description: >-
                                            Also look for those Secrets in Kuadrant's namespace, as a kuadrant.io/v1 policy
                                            does.
                                          type: boolean
                                        signingKeyRefs:
                                          description: The first signs, and all are published.
                                          items:
                                            properties:
                                              algorithm:
                                                description: What the key signs with.
                                                enum:
                                                - ES256
                                                - ES384
                                                - ES512
                                                - RS256
                                                - RS384
                                                - RS512
                                                type: string
                                              name:
                                                description: >-
                                                  A Secret in the policy's namespace, whose key.pem has the private key. Its name
                                                  is the token's `kid`.
                                                type: string
                                            required:
                                            - name
                                            - algorithm
                                            type: object
                                          type: array
                                        tokenDuration:
                                          description: For how many seconds it is valid. The default is 300.
                                          minimum: 0
                                          type: integer
                                      type: object
                                  type: object
                                description: Values that limits read as `auth.<name>`.
                                type: object
                              headers:
                                additionalProperties:
                                  description: One of `plain`, `json`, `wristband` or `secretRef`.
                                  properties:
                                    cache:
                                      description: For a rule that calls another service.
                                      properties:
                                        key:
                                          description: >-
                                            Requests with the same value and credential share an answer. By default only
                                            those with the same question do.
                                          properties:
                                            expression:
                                              description: A CEL expression.
                                              type: string
                                            selector:
                                              description: A path such as auth.identity.sub, or text with such paths in braces.
                                              type: string
                                            value:
                                              description: A constant.
                                              x-kubernetes-preserve-unknown-fields: true
                                          type: object
                                        ttl:
                                          description: For how many seconds, up to 3600. The default is 60, or 10 without `cache`.
                                          minimum: 0
                                          type: integer
                                      type: object
                                    json:
                                      description: An object.
                                      properties:
                                        properties:
                                          additionalProperties:
                                            description: "A value: `expression`, else `selector`, else `value`."
                                            properties:
                                              expression:
                                                description: A CEL expression.
                                                type: string
                                              selector:
                                                description: A path such as auth.identity.sub, or text with such paths in braces.
                                                type: string
                                              value:
                                                description: A constant.
                                                x-kubernetes-preserve-unknown-fields: true
                                            type: object
                                          description: The object's properties. One that has no value is left out.
                                          type: object
                                      required:
                                      - properties
                                      type: object
                                    key:
                                      description: The name to use in place of the entry's own.
                                      type: string
                                    metrics:
                                      description: "Has no effect: verdicts are always counted."
                                      type: boolean
                                    plain:
                                      description: One value. In a header, a list is joined by commas.
                                      properties:
                                        expression:
                                          description: A CEL expression.
                                          type: string
                                        selector:
                                          description: A path such as auth.identity.sub, or text with such paths in braces.
                                          type: string
                                        value:
                                          description: A constant.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                    priority:
                                      description: Lower runs first.
                                      type: integer
                                    routeSelectors:
                                      description: The rule applies only to these rules of the HTTPRoute.
                                      items:
                                        description: >-
                                          Picks the rules of an HTTPRoute that have a match with all that one of these
                                          states.
                                        properties:
                                          hostnames:
                                            description: Only on these of the route's hostnames.
                                            items:
                                              type: string
                                            type: array
                                          matches:
                                            description: As in an HTTPRoute. With none, every rule.
                                            items:
                                              type: object
                                              x-kubernetes-preserve-unknown-fields: true
                                            type: array
                                        type: object
                                      type: array
                                    secretRef:
                                      description: "For a header only: a value that no config, log or expression ever has."
                                      properties:
                                        key:
                                          description: The entry in it.
                                          type: string
                                        name:
                                          description: A Secret in the policy's namespace.
                                          type: string
                                        namespaces:
                                          description: >-
                                            Further namespaces whose routes get the header, beside the policy's own and
                                            those of its Tenant.
                                          items:
                                            type: string
                                          type: array
                                        prefix:
                                          description: Text to put before the value, such as "Bearer ".
                                          type: string
                                      required:
                                      - name
                                      - key
                                      type: object
                                    when:
                                      description: The rule applies only to requests that meet all of these.
                                      items:
                                        description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                                        properties:
                                          all:
                                            description: Conditions that must all hold.
                                            items:
                                              type: object
                                              x-kubernetes-preserve-unknown-fields: true
                                            type: array
                                          any:
                                            description: Conditions of which one must hold.
                                            items:
                                              type: object
                                              x-kubernetes-preserve-unknown-fields: true
                                            type: array
                                          operator:
                                            description: How to compare the selector's value.
                                            enum:
                                            - eq
                                            - neq
                                            - incl
                                            - excl
                                            - matches
                                            - startswith
                                            - endswith
                                            type: string
                                          patternRef:
                                            description: The name of an entry of `patterns`.
                                            type: string
                                          predicate:
                                            description: A CEL expression that must be true.
                                            type: string
                                          selector:
                                            description: A path to the value to compare, such as auth.identity.group.
                                            type: string
                                          value:
                                            description: The text to compare with.
                                            type: string
                                        type: object
                                      type: array
                                    wristband:
                                      description: A JWT that the hub signs.
                                      properties:
                                        customClaims:
                                          additionalProperties:
                                            description: "A value: `expression`, else `selector`, else `value`."
                                            properties:
                                              expression:
                                                description: A CEL expression.
                                                type: string
                                              selector:
                                                description: A path such as auth.identity.sub, or text with such paths in braces.
                                                type: string
                                              value:
                                                description: A constant.
                                                x-kubernetes-preserve-unknown-fields: true
                                            type: object
                                          description: Its claims beside iss, iat, exp and sub.
                                          type: object
                                        issuer:
                                          description: The token's `iss`.
                                          type: string
                                        kuadrantNamespace:
                                          description: >-
                                            Also look for those Secrets in Kuadrant's namespace, as a kuadrant.io/v1 policy
                                            does.
                                          type: boolean
                                        signingKeyRefs:
                                          description: The first signs, and all are published.
                                          items:
                                            properties:
                                              algorithm:
                                                description: What the key signs with.
                                                enum:
                                                - ES256
                                                - ES384
                                                - ES512
                                                - RS256
                                                - RS384
                                                - RS512
                                                type: string
                                              name:
                                                description: >-
                                                  A Secret in the policy's namespace, whose key.pem has the private key. Its name
                                                  is the token's `kid`.
                                                type: string
                                            required:
                                            - name
                                            - algorithm
                                            type: object
                                          type: array
                                        tokenDuration:
                                          description: For how many seconds it is valid. The default is 300.
                                          minimum: 0
                                          type: integer
                                      type: object
                                  type: object
                                description: Headers for the backend, by name. The client's copies never get through.
                                type: object
                            type: object
                          unauthenticated:
                            description: Changes to the 401.
                            properties:
                              body:
                                description: The body.
                                properties:
                                  expression:
                                    description: A CEL expression.
                                    type: string
                                  selector:
                                    description: A path such as auth.identity.sub, or text with such paths in braces.
                                    type: string
                                  value:
                                    description: A constant.
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                              code:
                                description: The HTTP status.
                                maximum: 599
                                minimum: 300
                                type: integer
                              headers:
                                additionalProperties:
                                  description: "A value: `expression`, else `selector`, else `value`."
                                  properties:
                                    expression:
                                      description: A CEL expression.
                                      type: string
                                    selector:
                                      description: A path such as auth.identity.sub, or text with such paths in braces.
                                      type: string
                                    value:
                                      description: A constant.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                description: >-
                                  Headers. They replace a 401's WWW-Authenticate, and stand beside a 429's
                                  Retry-After. A list sets several cookies.
                                type: object
                              message:
                                description: The reason, which goes in the x-postern-reason header.
                                properties:
                                  expression:
                                    description: A CEL expression.
                                    type: string
                                  selector:
                                    description: A path such as auth.identity.sub, or text with such paths in braces.
                                    type: string
                                  value:
                                    description: A constant.
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                            type: object
                          unauthorized:
                            description: Changes to the 403.
                            properties:
                              body:
                                description: The body.
                                properties:
                                  expression:
                                    description: A CEL expression.
                                    type: string
                                  selector:
                                    description: A path such as auth.identity.sub, or text with such paths in braces.
                                    type: string
                                  value:
                                    description: A constant.
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                              code:
                                description: The HTTP status.
                                maximum: 599
                                minimum: 300
                                type: integer
                              headers:
                                additionalProperties:
                                  description: "A value: `expression`, else `selector`, else `value`."
                                  properties:
                                    expression:
                                      description: A CEL expression.
                                      type: string
                                    selector:
                                      description: A path such as auth.identity.sub, or text with such paths in braces.
                                      type: string
                                    value:
                                      description: A constant.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                description: >-
                                  Headers. They replace a 401's WWW-Authenticate, and stand beside a 429's
                                  Retry-After. A list sets several cookies.
                                type: object
                              message:
                                description: The reason, which goes in the x-postern-reason header.
                                properties:
                                  expression:
                                    description: A CEL expression.
                                    type: string
                                  selector:
                                    description: A path such as auth.identity.sub, or text with such paths in braces.
                                    type: string
                                  value:
                                    description: A constant.
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                            type: object
                        type: object
                      subject:
                        description: >-
                          Who the caller is, in logs and in usage. The default is `sub`, the API key's
                          name or the user's name.
                        properties:
                          expression:
                            description: A CEL expression.
                            type: string
                          selector:
                            description: A path such as auth.identity.sub, or text with such paths in braces.
                            type: string
                          value:
                            description: A constant.
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                    type: object
                  strategy:
                    description: "How this policy meets more specific ones: as a whole (atomic, the default), or rule by rule (merge)."
                    enum:
                    - atomic
                    - merge
                    type: string
                  when:
                    description: The policy applies only to requests that meet all of these.
                    items:
                      description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                      properties:
                        all:
                          description: Conditions that must all hold.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        any:
                          description: Conditions of which one must hold.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        operator:
                          description: How to compare the selector's value.
                          enum:
                          - eq
                          - neq
                          - incl
                          - excl
                          - matches
                          - startswith
                          - endswith
                          type: string
                        patternRef:
                          description: The name of an entry of `patterns`.
                          type: string
                        predicate:
                          description: A CEL expression that must be true.
                          type: string
                        selector:
                          description: A path to the value to compare, such as auth.identity.group.
                          type: string
                        value:
                          description: The text to compare with.
                          type: string
                      type: object
                    type: array
                type: object
              mode:
                description: "Enforce (the default), or DryRun: count and log what would be refused, and refuse nothing."
                enum:
                - Enforce
                - DryRun
                type: string
              overrides:
                description: Rules that more specific policies can neither replace nor weaken.
                properties:
                  patterns:
                    additionalProperties:
                      properties:
                        allOf:
                          description: Conditions that must all hold.
                          items:
                            description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                            properties:
                              all:
                                description: Conditions that must all hold.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              any:
                                description: Conditions of which one must hold.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              operator:
                                description: How to compare the selector's value.
                                enum:
                                - eq
                                - neq
                                - incl
                                - excl
                                - matches
                                - startswith
                                - endswith
                                type: string
                              patternRef:
                                description: The name of an entry of `patterns`.
                                type: string
                              predicate:
                                description: A CEL expression that must be true.
                                type: string
                              selector:
                                description: A path to the value to compare, such as auth.identity.group.
                                type: string
                              value:
                                description: The text to compare with.
                                type: string
                            type: object
                          type: array
                      required:
                      - allOf
                      type: object
                    description: Named lists of conditions, for `patternRef`.
                    type: object
                  routeSelectors:
                    description: The policy applies only to these rules of its HTTPRoute.
                    items:
                      description: >-
                        Picks the rules of an HTTPRoute that have a match with all that one of these
                        states.
                      properties:
                        hostnames:
                          description: Only on these of the route's hostnames.
                          items:
                            type: string
                          type: array
                        matches:
                          description: As in an HTTPRoute. With none, every rule.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      type: object
                    type: array
                  rules:
                    description: Who may call, and what the backend and the caller are told.
                    properties:
                      authentication:
                        additionalProperties:
                          description: One way to learn who the caller is.
                          properties:
                            anonymous:
                              description: Admits everyone.
                              type: object
                            apiKey:
                              description: Keys held in Secrets or ApiKeySets.
                              properties:
                                allNamespaces:
                                  description: >-
                                    Look in every namespace, or all of the policy's Tenant. Anyone who can create a
                                    Secret there can mint a key.
                                  type: boolean
                                entries:
                                  description: The entries of a Secret that each hold a key. The default is `api_key`.
                                  items:
                                    type: string
                                  type: array
                                kuadrantNamespace:
                                  description: >-
                                    Look in the controller's --kuadrant-namespace, as kuadrant.io/v1 does, and not
                                    in the policy's.
                                  type: boolean
                                selector:
                                  description: The labels of the Secrets and ApiKeySets that hold the keys.
                                  properties:
                                    matchExpressions:
                                      description: Requirements that must all hold.
                                      items:
                                        properties:
                                          key:
                                            description: The label's name.
                                            type: string
                                          operator:
                                            description: How the label relates to the values.
                                            enum:
                                            - In
                                            - NotIn
                                            - Exists
                                            - DoesNotExist
                                            type: string
                                          values:
                                            description: For `In` and `NotIn`.
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      description: Labels that must all be present, with these values.
                                      type: object
                                  type: object
                              required:
                              - selector
                              type: object
                            bareChallenge:
                              description: >-
                                Leave `error="invalid_token"` out of the challenge to a refused token, as
                                Kuadrant does.
                              type: boolean
                            basic:
                              description: A user's name and password, from an htpasswd file.
                              properties:
                                htpasswdRef:
                                  description: Where the users and their hashed passwords are.
                                  properties:
                                    key:
                                      description: The entry in it. The default is .htpasswd.
                                      type: string
                                    name:
                                      description: A Secret in the policy's namespace.
                                      type: string
                                  required:
                                  - name
                                  type: object
                              required:
                              - htpasswdRef
                              type: object
                            cache:
                              description: For a rule that calls another service.
                              properties:
                                key:
                                  description: >-
                                    Requests with the same value and credential share an answer. By default only
                                    those with the same question do.
                                  properties:
                                    expression:
                                      description: A CEL expression.
                                      type: string
                                    selector:
                                      description: A path such as auth.identity.sub, or text with such paths in braces.
                                      type: string
                                    value:
                                      description: A constant.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                ttl:
                                  description: For how many seconds, up to 3600. The default is 60, or 10 without `cache`.
                                  minimum: 0
                                  type: integer
                              type: object
                            credentials:
                              description: "Where the key or token is. The default is `Authorization: Bearer`."
                              properties:
                                authorizationHeader:
                                  description: In the Authorization header, after a prefix.
                                  properties:
                                    prefix:
                                      description: Compared without regard to case. The default is Bearer.
                                      type: string
                                  type: object
                                cookie:
                                  description: A cookie.
                                  properties:
                                    name:
                                      description: Its name.
                                      minLength: 1
                                      type: string
                                  required:
                                  - name
                                  type: object
                                customHeader:
                                  description: The whole value of a header.
                                  properties:
                                    name:
                                      description: Its name.
                                      minLength: 1
                                      type: string
                                  required:
                                  - name
                                  type: object
                                queryString:
                                  description: A query parameter.
                                  properties:
                                    name:
                                      description: Its name.
                                      minLength: 1
                                      type: string
                                  required:
                                  - name
                                  type: object
                                strip:
                                  description: Remove the credential from the request, so that the backend does not get it.
                                  type: boolean
                                webSocketProtocol:
                                  description: >-
                                    An entry of Sec-WebSocket-Protocol, which is the only header that a browser
                                    lets a WebSocket set.
                                  properties:
                                    prefix:
                                      description: What the entry starts with, such as "bearer.". The rest of it is the credential.
                                      minLength: 1
                                      type: string
                                  required:
                                  - prefix
                                  type: object
                              type: object
                            defaults:
                              additionalProperties:
                                description: "A value: `expression`, else `selector`, else `value`."
                                properties:
                                  expression:
                                    description: A CEL expression.
                                    type: string
                                  selector:
                                    description: A path such as auth.identity.sub, or text with such paths in braces.
                                    type: string
                                  value:
                                    description: A constant.
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                              description: Identity properties to set where they are absent.
                              type: object
                            hmac:
                              description: A webhook's signature of its body.
                              properties:
                                previousSecretRef:
                                  description: Another that is accepted too, while the sender's is being changed.
                                  properties:
                                    key:
                                      description: The entry in it.
                                      type: string
                                    name:
                                      description: A Secret in the policy's namespace.
                                      type: string
                                  required:
                                  - name
                                  - key
                                  type: object
                                scheme:
                                  description: Whose way of signing it is.
                                  enum:
                                  - GitHub
                                  - Stripe
                                  - Slack
                                  - StandardWebhooks
                                  type: string
                                secretRef:
                                  description: The secret that the sender signs with, in the policy's namespace.
                                  properties:
                                    key:
                                      description: The entry in it.
                                      type: string
                                    name:
                                      description: A Secret in the policy's namespace.
                                      type: string
                                  required:
                                  - name
                                  - key
                                  type: object
                              required:
                              - scheme
                              - secretRef
                              type: object
                            jwt:
                              description: A signed JSON Web Token.
                              properties:
                                anyIssuer:
                                  description: With `issuerUrl`, do not check `iss`, as Kuadrant does not.
                                  type: boolean
                                audiences:
                                  description: Tokens must name one of these in `aud`.
                                  items:
                                    type: string
                                  type: array
                                issuer:
                                  description: >-
                                    The `iss` that tokens must have. With `issuerUrl`, the default is the issuer
                                    that it names.
                                  type: string
                                issuerUrl:
                                  description: An OpenID Connect issuer, whose discovery document says where its keys are.
                                  type: string
                                jwks:
                                  description: A JSON Web Key Set, as JSON text or as an object.
                                  x-kubernetes-preserve-unknown-fields: true
                                jwksUrl:
                                  description: The URL of a JSON Web Key Set.
                                  type: string
                                otherAudienceCode:
                                  description: "The status for a token that is good, but names none of `audiences`: 401, which is the default, or 403."
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                requireExpiry:
                                  description: >-
                                    Whether a token must have `exp`. The default is true. One that has it expires
                                    either way.
                                  type: boolean
                                timeout:
                                  description: "Has no effect: Postern fetches keys in the background, with a timeout of its own."
                                  minimum: 0
                                  type: integer
                                ttl:
                                  description: Seconds between refreshes of the keys. The default is 300.
                                  minimum: 0
                                  type: integer
                              type: object
                            kubernetesTokenReview:
                              description: A token that the API server accepts.
                              properties:
                                audiences:
                                  description: The token must be for one of these. The default is the request's host.
                                  items:
                                    type: string
                                  type: array
                                timeout:
                                  description: In milliseconds, up to 10000. The default is 5000.
                                  minimum: 0
                                  type: integer
                              type: object
                            metrics:
                              description: "Has no effect: verdicts are always counted."
                              type: boolean
                            oauth2Introspection:
                              description: A token that an OAuth 2.0 server says is active.
                              properties:
                                credentialsRef:
                                  description: A Secret in the policy's namespace, with `clientID` and `clientSecret`.
                                  properties:
                                    name:
                                      description: The Secret's name.
                                      type: string
                                  required:
                                  - name
                                  type: object
                                endpoint:
                                  description: The URL of the introspection endpoint.
                                  type: string
                                timeout:
                                  description: In milliseconds, up to 10000. The default is 5000.
                                  minimum: 0
                                  type: integer
                                tokenTypeHint:
                                  description: The default is access_token.
                                  type: string
                              required:
                              - endpoint
                              - credentialsRef
                              type: object
                            oidc:
                              description: Logs a browser in at an OpenID provider.
                              properties:
                                clientRef:
                                  description: >-
                                    A Secret in the policy's namespace with clientID and, unless the client is
                                    public, clientSecret.
                                  properties:
                                    name:
                                      description: The Secret's name.
                                      type: string
                                  required:
                                  - name
                                  type: object
                                cookieSecretRef:
                                  description: >-
                                    What the cookie's key is derived from, of at least 16 bytes. The default is the
                                    hub's own secret.
                                  properties:
                                    key:
                                      description: The entry in it.
                                      type: string
                                    name:
                                      description: A Secret in the policy's namespace.
                                      type: string
                                  required:
                                  - name
                                  - key
                                  type: object
                                forwardAccessToken:
                                  description: "The backend gets the user's access token, as `Authorization: Bearer`."
                                  type: boolean
                                issuerUrl:
                                  description: The OpenID provider, whose discovery document says where its endpoints are.
                                  type: string
                                logoutPath:
                                  description: The path that logs the user out. The default is /oauth2/logout.
                                  type: string
                                parameters:
                                  additionalProperties:
                                    type: string
                                  description: More parameters for the provider's login page, such as audience or prompt.
                                  type: object
                                postLogoutUrl:
                                  description: Where the browser goes after a logout. The provider must know this URL.
                                  type: string
                                previousCookieSecretRef:
                                  description: The one before it, whose sessions go on while the key is rotated.
                                  properties:
                                    key:
                                      description: The entry in it.
                                      type: string
                                    name:
                                      description: A Secret in the policy's namespace.
                                      type: string
                                  required:
                                  - name
                                  - key
                                  type: object
                                redirectUrl:
                                  description: "Where the provider sends the browser back to: a path, or a whole URL. The default is /oauth2/callback."
                                  type: string
                                scopes:
                                  description: The scopes to ask for beside openid.
                                  items:
                                    type: string
                                  type: array
                              required:
                              - issuerUrl
                              - clientRef
                              type: object
                            overrides:
                              additionalProperties:
                                description: "A value: `expression`, else `selector`, else `value`."
                                properties:
                                  expression:
                                    description: A CEL expression.
                                    type: string
                                  selector:
                                    description: A path such as auth.identity.sub, or text with such paths in braces.
                                    type: string
                                  value:
                                    description: A constant.
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                              description: Identity properties to set always.
                              type: object
                            plain:
                              description: Takes the identity from the request, unverified.
                              properties:
                                expression:
                                  description: A CEL expression.
                                  type: string
                                selector:
                                  description: A path such as auth.identity.sub, or text with such paths in braces.
                                  type: string
                                value:
                                  description: A constant.
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                            priority:
                              description: Lower runs first.
                              type: integer
                            routeSelectors:
                              description: The rule applies only to these rules of the HTTPRoute.
                              items:
                                description: >-
                                  Picks the rules of an HTTPRoute that have a match with all that one of these
                                  states.
                                properties:
                                  hostnames:
                                    description: Only on these of the route's hostnames.
                                    items:
                                      type: string
                                    type: array
                                  matches:
                                    description: As in an HTTPRoute. With none, every rule.
                                    items:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                type: object
                              type: array
                            when:
                              description: The rule applies only to requests that meet all of these.
                              items:
                                description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                                properties:
                                  all:
                                    description: Conditions that must all hold.
                                    items:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                  any:
                                    description: Conditions of which one must hold.
                                    items:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                  operator:
                                    description: How to compare the selector's value.
                                    enum:
                                    - eq
                                    - neq
                                    - incl
                                    - excl
                                    - matches
                                    - startswith
                                    - endswith
                                    type: string
                                  patternRef:
                                    description: The name of an entry of `patterns`.
                                    type: string
                                  predicate:
                                    description: A CEL expression that must be true.
                                    type: string
                                  selector:
                                    description: A path to the value to compare, such as auth.identity.group.
                                    type: string
                                  value:
                                    description: The text to compare with.
                                    type: string
                                type: object
                              type: array
                            x509:
                              description: A client certificate from a CA that a Secret holds.
                              properties:
                                allNamespaces:
                                  description: As for API keys.
                                  type: boolean
                                kuadrantNamespace:
                                  description: As for API keys.
                                  type: boolean
                                selector:
                                  description: The labels of the Secrets that hold the CAs, under `tls.crt` or else `ca.crt`.
                                  properties:
                                    matchExpressions:
                                      description: Requirements that must all hold.
                                      items:
                                        properties:
                                          key:
                                            description: The label's name.
                                            type: string
                                          operator:
                                            description: How the label relates to the values.
                                            enum:
                                            - In
                                            - NotIn
                                            - Exists
                                            - DoesNotExist
                                            type: string
                                          values:
                                            description: For `In` and `NotIn`.
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      description: Labels that must all be present, with these values.
                                      type: object
                                  type: object
                                source:
                                  description: Where the certificate is. The default is X-Forwarded-Client-Cert.
                                  properties:
                                    clientCertHeader:
                                      description: A header in the form of RFC 9440.
                                      type: string
                                    expression:
                                      description: CEL that gives URL-encoded PEM.
                                      type: string
                                    xfccHeader:
                                      description: A header in the form of X-Forwarded-Client-Cert.
                                      type: string
                                  type: object
                              required:
                              - selector
                              type: object
                          type: object
                        description: >-
                          Ways to learn who the caller is, by name. The first that succeeds wins; if none
                          does, 401.
                        type: object
                      authorization:
                        additionalProperties:
                          description: A check on the caller.
                          properties:
                            cache:
                              description: For a rule that calls another service.
                              properties:
                                key:
                                  description: >-
                                    Requests with the same value and credential share an answer. By default only
                                    those with the same question do.
                                  properties:
                                    expression:
                                      description: A CEL expression.
                                      type: string
                                    selector:
                                      description: A path such as auth.identity.sub, or text with such paths in braces.
                                      type: string
                                    value:
                                      description: A constant.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                ttl:
                                  description: For how many seconds, up to 3600. The default is 60, or 10 without `cache`.
                                  minimum: 0
                                  type: integer
                              type: object
                            ip:
                              description: Lists that the client's address must be in, or must not.
                              properties:
                                allow:
                                  description: >-
                                    Addresses or CIDRs, of IPv4 or IPv6. If there is such a list, only these
                                    clients pass.
                                  items:
                                    type: string
                                  type: array
                                deny:
                                  description: These clients are refused, even if `allow` has them.
                                  items:
                                    type: string
                                  type: array
                              type: object
                            kubernetesSubjectAccessReview:
                              description: What Kubernetes' RBAC must allow.
                              properties:
                                authorizationGroups:
                                  description: The user's groups, as a value. It takes the place of `groups`.
                                  properties:
                                    expression:
                                      description: A CEL expression.
                                      type: string
                                    selector:
                                      description: A path such as auth.identity.sub, or text with such paths in braces.
                                      type: string
                                    value:
                                      description: A constant.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                groups:
                                  description: The user's groups, as constants.
                                  items:
                                    type: string
                                  type: array
                                resourceAttributes:
                                  description: What the user must be allowed. Without it, the request's method on its path.
                                  properties:
                                    group:
                                      description: The API group.
                                      properties:
                                        expression:
                                          description: A CEL expression.
                                          type: string
                                        selector:
                                          description: A path such as auth.identity.sub, or text with such paths in braces.
                                          type: string
                                        value:
                                          description: A constant.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                    name:
                                      description: The object's name.
                                      properties:
                                        expression:
                                          description: A CEL expression.
                                          type: string
                                        selector:
                                          description: A path such as auth.identity.sub, or text with such paths in braces.
                                          type: string
                                        value:
                                          description: A constant.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                    namespace:
                                      description: The object's namespace.
                                      properties:
                                        expression:
                                          description: A CEL expression.
                                          type: string
                                        selector:
                                          description: A path such as auth.identity.sub, or text with such paths in braces.
                                          type: string
                                        value:
                                          description: A constant.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                    resource:
                                      description: The resource, in the plural.
                                      properties:
                                        expression:
                                          description: A CEL expression.
                                          type: string
                                        selector:
                                          description: A path such as auth.identity.sub, or text with such paths in braces.
                                          type: string
                                        value:
                                          description: A constant.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                    subresource:
                                      description: The subresource.
                                      properties:
                                        expression:
                                          description: A CEL expression.
                                          type: string
                                        selector:
                                          description: A path such as auth.identity.sub, or text with such paths in braces.
                                          type: string
                                        value:
                                          description: A constant.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                    verb:
                                      description: The verb.
                                      properties:
                                        expression:
                                          description: A CEL expression.
                                          type: string
                                        selector:
                                          description: A path such as auth.identity.sub, or text with such paths in braces.
                                          type: string
                                        value:
                                          description: A constant.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                  type: object
                                timeout:
                                  description: In milliseconds, up to 10000. The default is 5000.
                                  minimum: 0
                                  type: integer
                                user:
                                  description: The user to ask about.
                                  properties:
                                    expression:
                                      description: A CEL expression.
                                      type: string
                                    selector:
                                      description: A path such as auth.identity.sub, or text with such paths in braces.
                                      type: string
                                    value:
                                      description: A constant.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                              type: object
                            metrics:
                              description: "Has no effect: verdicts are always counted."
                              type: boolean
                            opa:
                              description: A Rego program whose `allow` must be true.
                              properties:
                                allValues:
                                  description: Give later rules all the program's values, as `auth.authorization.<name>`.
                                  type: boolean
                                externalPolicy:
                                  description: Where to fetch the program.
                                  properties:
                                    body:
                                      description: The whole body.
                                      properties:
                                        expression:
                                          description: A CEL expression.
                                          type: string
                                        selector:
                                          description: A path such as auth.identity.sub, or text with such paths in braces.
                                          type: string
                                        value:
                                          description: A constant.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                    bodyParameters:
                                      additionalProperties:
                                        description: "A value: `expression`, else `selector`, else `value`."
                                        properties:
                                          expression:
                                            description: A CEL expression.
                                            type: string
                                          selector:
                                            description: A path such as auth.identity.sub, or text with such paths in braces.
                                            type: string
                                          value:
                                            description: A constant.
                                            x-kubernetes-preserve-unknown-fields: true
                                        type: object
                                      description: The body's fields, if there is no `body`.
                                      type: object
                                    contentType:
                                      description: How the fields are encoded. The default is a form.
                                      enum:
                                      - application/x-www-form-urlencoded
                                      - application/json
                                      type: string
                                    credentials:
                                      description: "Where to put the secret or the token. The default is `Authorization: Bearer`."
                                      properties:
                                        authorizationHeader:
                                          description: In the Authorization header, after a prefix.
                                          properties:
                                            prefix:
                                              description: Compared without regard to case. The default is Bearer.
                                              type: string
                                          type: object
                                        cookie:
                                          description: A cookie.
                                          properties:
                                            name:
                                              description: Its name.
                                              minLength: 1
                                              type: string
                                          required:
                                          - name
                                          type: object
                                        customHeader:
                                          description: The whole value of a header.
                                          properties:
                                            name:
                                              description: Its name.
                                              minLength: 1
                                              type: string
                                          required:
                                          - name
                                          type: object
                                        queryString:
                                          description: A query parameter.
                                          properties:
                                            name:
                                              description: Its name.
                                              minLength: 1
                                              type: string
                                          required:
                                          - name
                                          type: object
                                        strip:
                                          description: Remove the credential from the request, so that the backend does not get it.
                                          type: boolean
                                        webSocketProtocol:
                                          description: >-
                                            An entry of Sec-WebSocket-Protocol, which is the only header that a browser
                                            lets a WebSocket set.
                                          properties:
                                            prefix:
                                              description: What the entry starts with, such as "bearer.". The rest of it is the credential.
                                              minLength: 1
                                              type: string
                                          required:
                                          - prefix
                                          type: object
                                      type: object
                                    headers:
                                      additionalProperties:
                                        description: "A value: `expression`, else `selector`, else `value`."
                                        properties:
                                          expression:
                                            description: A CEL expression.
                                            type: string
                                          selector:
                                            description: A path such as auth.identity.sub, or text with such paths in braces.
                                            type: string
                                          value:
                                            description: A constant.
                                            x-kubernetes-preserve-unknown-fields: true
                                        type: object
                                      description: Headers, by name.
                                      type: object
                                    method:
                                      description: The default is GET.
                                      type: string
                                    oauth2:
                                      description: Get a token with OAuth 2.0 client credentials, and send that.
                                      properties:
                                        cache:
                                          description: Reuse the token until it expires. The default is true.
                                          type: boolean
                                        clientId:
                                          description: The client's name.
                                          type: string
                                        clientSecretRef:
                                          description: The client's secret.
                                          properties:
                                            key:
                                              description: The entry in it.
                                              type: string
                                            name:
                                              description: A Secret in the policy's namespace.
                                              type: string
                                          required:
                                          - name
                                          - key
                                          type: object
                                        extraParams:
                                          additionalProperties:
                                            type: string
                                          description: More fields for the request.
                                          type: object
                                        scopes:
                                          description: The scopes to ask for.
                                          items:
                                            type: string
                                          type: array
                                        tokenUrl:
                                          description: Where to get the token.
                                          type: string
                                      required:
                                      - tokenUrl
                                      - clientId
                                      - clientSecretRef
                                      type: object
                                    sharedSecretRef:
                                      description: A secret to send.
                                      properties:
                                        key:
                                          description: The entry in it.
                                          type: string
                                        name:
                                          description: A Secret in the policy's namespace.
                                          type: string
                                      required:
                                      - name
                                      - key
                                      type: object
                                    timeout:
                                      description: In milliseconds, up to 10000. The default is 5000.
                                      minimum: 0
                                      type: integer
                                    ttl:
                                      description: "For `externalPolicy`: seconds between fetches of the program. The default is 300."
                                      minimum: 0
                                      type: integer
                                    url:
                                      description: A URL, which may have selectors in braces.
                                      type: string
                                    urlExpression:
                                      description: CEL that gives the URL.
                                      type: string
                                  type: object
                                rego:
                                  description: The program, without a `package` line.
                                  type: string
                                version:
                                  description: Rego's syntax. The default is v0.
                                  enum:
                                  - v0
                                  - v1
                                  type: string
                              type: object
                            patternMatching:
                              description: Conditions on the request and the identity.
                              properties:
                                patterns:
                                  description: All must hold. One that cannot be evaluated denies.
                                  items:
                                    description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                                    properties:
                                      all:
                                        description: Conditions that must all hold.
                                        items:
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        type: array
                                      any:
                                        description: Conditions of which one must hold.
                                        items:
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        type: array
                                      operator:
                                        description: How to compare the selector's value.
                                        enum:
                                        - eq
                                        - neq
                                        - incl
                                        - excl
                                        - matches
                                        - startswith
                                        - endswith
                                        type: string
                                      patternRef:
                                        description: The name of an entry of `patterns`.
                                        type: string
                                      predicate:
                                        description: A CEL expression that must be true.
                                        type: string
                                      selector:
                                        description: A path to the value to compare, such as auth.identity.group.
                                        type: string
                                      value:
                                        description: The text to compare with.
                                        type: string
                                    type: object
                                  type: array
                              required:
                              - patterns
                              type: object
                            priority:
                              description: Lower runs first.
                              type: integer
                            routeSelectors:
                              description: The rule applies only to these rules of the HTTPRoute.
                              items:
                                description: >-
                                  Picks the rules of an HTTPRoute that have a match with all that one of these
                                  states.
                                properties:
                                  hostnames:
                                    description: Only on these of the route's hostnames.
                                    items:
                                      type: string
                                    type: array
                                  matches:
                                    description: As in an HTTPRoute. With none, every rule.
                                    items:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                type: object
                              type: array
                            spicedb:
                              description: A permission that SpiceDB must confirm.
                              properties:
                                endpoint:
                                  description: The host and port of its gRPC interface.
                                  type: string
                                insecure:
                                  description: Connect without TLS.
                                  type: boolean
                                permission:
                                  description: The permission's name.
                                  properties:
                                    expression:
                                      description: A CEL expression.
                                      type: string
                                    selector:
                                      description: A path such as auth.identity.sub, or text with such paths in braces.
                                      type: string
                                    value:
                                      description: A constant.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                resource:
                                  description: What the permission is on.
                                  properties:
                                    kind:
                                      description: Its type.
                                      properties:
                                        expression:
                                          description: A CEL expression.
                                          type: string
                                        selector:
                                          description: A path such as auth.identity.sub, or text with such paths in braces.
                                          type: string
                                        value:
                                          description: A constant.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                    name:
                                      description: Its id.
                                      properties:
                                        expression:
                                          description: A CEL expression.
                                          type: string
                                        selector:
                                          description: A path such as auth.identity.sub, or text with such paths in braces.
                                          type: string
                                        value:
                                          description: A constant.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                  required:
                                  - kind
                                  - name
                                  type: object
                                sharedSecretRef:
                                  description: Its preshared key.
                                  properties:
                                    key:
                                      description: The entry in it.
                                      type: string
                                    name:
                                      description: A Secret in the policy's namespace.
                                      type: string
                                  required:
                                  - name
                                  - key
                                  type: object
                                subject:
                                  description: Who must have the permission.
                                  properties:
                                    kind:
                                      description: Its type.
                                      properties:
                                        expression:
                                          description: A CEL expression.
                                          type: string
                                        selector:
                                          description: A path such as auth.identity.sub, or text with such paths in braces.
                                          type: string
                                        value:
                                          description: A constant.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                    name:
                                      description: Its id.
                                      properties:
                                        expression:
                                          description: A CEL expression.
                                          type: string
                                        selector:
                                          description: A path such as auth.identity.sub, or text with such paths in braces.
                                          type: string
                                        value:
                                          description: A constant.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                  required:
                                  - kind
                                  - name
                                  type: object
                                timeout:
                                  description: In milliseconds, up to 10000. The default is 5000.
                                  minimum: 0
                                  type: integer
                              type: object
                            when:
                              description: The rule applies only to requests that meet all of these.
                              items:
                                description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                                properties:
                                  all:
                                    description: Conditions that must all hold.
                                    items:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                  any:
                                    description: Conditions of which one must hold.
                                    items:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                  operator:
                                    description: How to compare the selector's value.
                                    enum:
                                    - eq
                                    - neq
                                    - incl
                                    - excl
                                    - matches
                                    - startswith
                                    - endswith
                                    type: string
                                  patternRef:
                                    description: The name of an entry of `patterns`.
                                    type: string
                                  predicate:
                                    description: A CEL expression that must be true.
                                    type: string
                                  selector:
                                    description: A path to the value to compare, such as auth.identity.group.
                                    type: string
                                  value:
                                    description: The text to compare with.
                                    type: string
                                type: object
                              type: array
                          type: object
                        description: Checks on the caller, by name. All must pass, or 403.
                        type: object
                      callbacks:
                        additionalProperties:
                          description: A call that decides nothing.
                          properties:
                            cache:
                              description: For a rule that calls another service.
                              properties:
                                key:
                                  description: >-
                                    Requests with the same value and credential share an answer. By default only
                                    those with the same question do.
                                  properties:
                                    expression:
                                      description: A CEL expression.
                                      type: string
                                    selector:
                                      description: A path such as auth.identity.sub, or text with such paths in braces.
                                      type: string
                                    value:
                                      description: A constant.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                ttl:
                                  description: For how many seconds, up to 3600. The default is 60, or 10 without `cache`.
                                  minimum: 0
                                  type: integer
                              type: object
                            http:
                              description: The request to make.
                              properties:
                                body:
                                  description: The whole body.
                                  properties:
                                    expression:
                                      description: A CEL expression.
                                      type: string
                                    selector:
                                      description: A path such as auth.identity.sub, or text with such paths in braces.
                                      type: string
                                    value:
                                      description: A constant.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                bodyParameters:
                                  additionalProperties:
                                    description: "A value: `expression`, else `selector`, else `value`."
                                    properties:
                                      expression:
                                        description: A CEL expression.
                                        type: string
                                      selector:
                                        description: A path such as auth.identity.sub, or text with such paths in braces.
                                        type: string
                                      value:
                                        description: A constant.
                                        x-kubernetes-preserve-unknown-fields: true
                                    type: object
                                  description: The body's fields, if there is no `body`.
                                  type: object
                                contentType:
                                  description: How the fields are encoded. The default is a form.
                                  enum:
                                  - application/x-www-form-urlencoded
                                  - application/json
                                  type: string
                                credentials:
                                  description: "Where to put the secret or the token. The default is `Authorization: Bearer`."
                                  properties:
                                    authorizationHeader:
                                      description: In the Authorization header, after a prefix.
                                      properties:
                                        prefix:
                                          description: Compared without regard to case. The default is Bearer.
                                          type: string
                                      type: object
                                    cookie:
                                      description: A cookie.
                                      properties:
                                        name:
                                          description: Its name.
                                          minLength: 1
                                          type: string
                                      required:
                                      - name
                                      type: object
                                    customHeader:
                                      description: The whole value of a header.
                                      properties:
                                        name:
                                          description: Its name.
                                          minLength: 1
                                          type: string
                                      required:
                                      - name
                                      type: object
                                    queryString:
                                      description: A query parameter.
                                      properties:
                                        name:
                                          description: Its name.
                                          minLength: 1
                                          type: string
                                      required:
                                      - name
                                      type: object
                                    strip:
                                      description: Remove the credential from the request, so that the backend does not get it.
                                      type: boolean
                                    webSocketProtocol:
                                      description: >-
                                        An entry of Sec-WebSocket-Protocol, which is the only header that a browser
                                        lets a WebSocket set.
                                      properties:
                                        prefix:
                                          description: What the entry starts with, such as "bearer.". The rest of it is the credential.
                                          minLength: 1
                                          type: string
                                      required:
                                      - prefix
                                      type: object
                                  type: object
                                headers:
                                  additionalProperties:
                                    description: "A value: `expression`, else `selector`, else `value`."
                                    properties:
                                      expression:
                                        description: A CEL expression.
                                        type: string
                                      selector:
                                        description: A path such as auth.identity.sub, or text with such paths in braces.
                                        type: string
                                      value:
                                        description: A constant.
                                        x-kubernetes-preserve-unknown-fields: true
                                    type: object
                                  description: Headers, by name.
                                  type: object
                                method:
                                  description: The default is GET.
                                  type: string
                                oauth2:
                                  description: Get a token with OAuth 2.0 client credentials, and send that.
                                  properties:
                                    cache:
                                      description: Reuse the token until it expires. The default is true.
                                      type: boolean
                                    clientId:
                                      description: The client's name.
                                      type: string
                                    clientSecretRef:
                                      description: The client's secret.
                                      properties:
                                        key:
                                          description: The entry in it.
                                          type: string
                                        name:
                                          description: A Secret in the policy's namespace.
                                          type: string
                                      required:
                                      - name
                                      - key
                                      type: object
                                    extraParams:
                                      additionalProperties:
                                        type: string
                                      description: More fields for the request.
                                      type: object
                                    scopes:
                                      description: The scopes to ask for.
                                      items:
                                        type: string
                                      type: array
                                    tokenUrl:
                                      description: Where to get the token.
                                      type: string
                                  required:
                                  - tokenUrl
                                  - clientId
                                  - clientSecretRef
                                  type: object
                                sharedSecretRef:
                                  description: A secret to send.
                                  properties:
                                    key:
                                      description: The entry in it.
                                      type: string
                                    name:
                                      description: A Secret in the policy's namespace.
                                      type: string
                                  required:
                                  - name
                                  - key
                                  type: object
                                timeout:
                                  description: In milliseconds, up to 10000. The default is 5000.
                                  minimum: 0
                                  type: integer
                                ttl:
                                  description: "For `externalPolicy`: seconds between fetches of the program. The default is 300."
                                  minimum: 0
                                  type: integer
                                url:
                                  description: A URL, which may have selectors in braces.
                                  type: string
                                urlExpression:
                                  description: CEL that gives the URL.
                                  type: string
                              type: object
                            metrics:
                              description: "Has no effect: verdicts are always counted."
                              type: boolean
                            priority:
                              description: Lower runs first.
                              type: integer
                            routeSelectors:
                              description: The rule applies only to these rules of the HTTPRoute.
                              items:
                                description: >-
                                  Picks the rules of an HTTPRoute that have a match with all that one of these
                                  states.
                                properties:
                                  hostnames:
                                    description: Only on these of the route's hostnames.
                                    items:
                                      type: string
                                    type: array
                                  matches:
                                    description: As in an HTTPRoute. With none, every rule.
                                    items:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                type: object
                              type: array
                            when:
                              description: The rule applies only to requests that meet all of these.
                              items:
                                description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                                properties:
                                  all:
                                    description: Conditions that must all hold.
                                    items:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                  any:
                                    description: Conditions of which one must hold.
                                    items:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                  operator:
                                    description: How to compare the selector's value.
                                    enum:
                                    - eq
                                    - neq
                                    - incl
                                    - excl
                                    - matches
                                    - startswith
                                    - endswith
                                    type: string
                                  patternRef:
                                    description: The name of an entry of `patterns`.
                                    type: string
                                  predicate:
                                    description: A CEL expression that must be true.
                                    type: string
                                  selector:
                                    description: A path to the value to compare, such as auth.identity.group.
                                    type: string
                                  value:
                                    description: The text to compare with.
                                    type: string
                                type: object
                              type: array
                          type: object
                        description: Calls to make after the verdict, whatever it is.
                        type: object
                      metadata:
                        additionalProperties:
                          description: One of `http`, `userInfo` or `uma`.
                          properties:
                            cache:
                              description: For a rule that calls another service.
                              properties:
                                key:
                                  description: >-
                                    Requests with the same value and credential share an answer. By default only
                                    those with the same question do.
                                  properties:
                                    expression:
                                      description: A CEL expression.
                                      type: string
                                    selector:
                                      description: A path such as auth.identity.sub, or text with such paths in braces.
                                      type: string
                                    value:
                                      description: A constant.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                ttl:
                                  description: For how many seconds, up to 3600. The default is 60, or 10 without `cache`.
                                  minimum: 0
                                  type: integer
                              type: object
                            http:
                              description: The answer to a request.
                              properties:
                                body:
                                  description: The whole body.
                                  properties:
                                    expression:
                                      description: A CEL expression.
                                      type: string
                                    selector:
                                      description: A path such as auth.identity.sub, or text with such paths in braces.
                                      type: string
                                    value:
                                      description: A constant.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                bodyParameters:
                                  additionalProperties:
                                    description: "A value: `expression`, else `selector`, else `value`."
                                    properties:
                                      expression:
                                        description: A CEL expression.
                                        type: string
                                      selector:
                                        description: A path such as auth.identity.sub, or text with such paths in braces.
                                        type: string
                                      value:
                                        description: A constant.
                                        x-kubernetes-preserve-unknown-fields: true
                                    type: object
                                  description: The body's fields, if there is no `body`.
                                  type: object
                                contentType:
                                  description: How the fields are encoded. The default is a form.
                                  enum:
                                  - application/x-www-form-urlencoded
                                  - application/json
                                  type: string
                                credentials:
                                  description: "Where to put the secret or the token. The default is `Authorization: Bearer`."
                                  properties:
                                    authorizationHeader:
                                      description: In the Authorization header, after a prefix.
                                      properties:
                                        prefix:
                                          description: Compared without regard to case. The default is Bearer.
                                          type: string
                                      type: object
                                    cookie:
                                      description: A cookie.
                                      properties:
                                        name:
                                          description: Its name.
                                          minLength: 1
                                          type: string
                                      required:
                                      - name
                                      type: object
                                    customHeader:
                                      description: The whole value of a header.
                                      properties:
                                        name:
                                          description: Its name.
                                          minLength: 1
                                          type: string
                                      required:
                                      - name
                                      type: object
                                    queryString:
                                      description: A query parameter.
                                      properties:
                                        name:
                                          description: Its name.
                                          minLength: 1
                                          type: string
                                      required:
                                      - name
                                      type: object
                                    strip:
                                      description: Remove the credential from the request, so that the backend does not get it.
                                      type: boolean
                                    webSocketProtocol:
                                      description: >-
                                        An entry of Sec-WebSocket-Protocol, which is the only header that a browser
                                        lets a WebSocket set.
                                      properties:
                                        prefix:
                                          description: What the entry starts with, such as "bearer.". The rest of it is the credential.
                                          minLength: 1
                                          type: string
                                      required:
                                      - prefix
                                      type: object
                                  type: object
                                headers:
                                  additionalProperties:
                                    description: "A value: `expression`, else `selector`, else `value`."
                                    properties:
                                      expression:
                                        description: A CEL expression.
                                        type: string
                                      selector:
                                        description: A path such as auth.identity.sub, or text with such paths in braces.
                                        type: string
                                      value:
                                        description: A constant.
                                        x-kubernetes-preserve-unknown-fields: true
                                    type: object
                                  description: Headers, by name.
                                  type: object
                                method:
                                  description: The default is GET.
                                  type: string
                                oauth2:
                                  description: Get a token with OAuth 2.0 client credentials, and send that.
                                  properties:
                                    cache:
                                      description: Reuse the token until it expires. The default is true.
                                      type: boolean
                                    clientId:
                                      description: The client's name.
                                      type: string
                                    clientSecretRef:
                                      description: The client's secret.
                                      properties:
                                        key:
                                          description: The entry in it.
                                          type: string
                                        name:
                                          description: A Secret in the policy's namespace.
                                          type: string
                                      required:
                                      - name
                                      - key
                                      type: object
                                    extraParams:
                                      additionalProperties:
                                        type: string
                                      description: More fields for the request.
                                      type: object
                                    scopes:
                                      description: The scopes to ask for.
                                      items:
                                        type: string
                                      type: array
                                    tokenUrl:
                                      description: Where to get the token.
                                      type: string
                                  required:
                                  - tokenUrl
                                  - clientId
                                  - clientSecretRef
                                  type: object
                                sharedSecretRef:
                                  description: A secret to send.
                                  properties:
                                    key:
                                      description: The entry in it.
                                      type: string
                                    name:
                                      description: A Secret in the policy's namespace.
                                      type: string
                                  required:
                                  - name
                                  - key
                                  type: object
                                timeout:
                                  description: In milliseconds, up to 10000. The default is 5000.
                                  minimum: 0
                                  type: integer
                                ttl:
                                  description: "For `externalPolicy`: seconds between fetches of the program. The default is 300."
                                  minimum: 0
                                  type: integer
                                url:
                                  description: A URL, which may have selectors in braces.
                                  type: string
                                urlExpression:
                                  description: CEL that gives the URL.
                                  type: string
                              type: object
                            metrics:
                              description: "Has no effect: verdicts are always counted."
                              type: boolean
                            priority:
                              description: Lower runs first.
                              type: integer
                            routeSelectors:
                              description: The rule applies only to these rules of the HTTPRoute.
                              items:
                                description: >-
                                  Picks the rules of an HTTPRoute that have a match with all that one of these
                                  states.
                                properties:
                                  hostnames:
                                    description: Only on these of the route's hostnames.
                                    items:
                                      type: string
                                    type: array
                                  matches:
                                    description: As in an HTTPRoute. With none, every rule.
                                    items:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                type: object
                              type: array
                            uma:
                              description: The resources that a UMA server has for the request's path.
                              properties:
                                credentialsRef:
                                  description: A Secret in the policy's namespace with clientID and clientSecret.
                                  properties:
                                    name:
                                      description: The Secret's name.
                                      type: string
                                  required:
                                  - name
                                  type: object
                                endpoint:
                                  description: The server's issuer, under which its discovery document is.
                                  type: string
                                timeout:
                                  description: In milliseconds, up to 10000. The default is 5000.
                                  minimum: 0
                                  type: integer
                              required:
                              - endpoint
                              - credentialsRef
                              type: object
                            userInfo:
                              description: What an OpenID Connect provider says of the caller's token.
                              properties:
                                identitySource:
                                  description: An authentication rule of this policy that has an `issuerUrl`.
                                  type: string
                                timeout:
                                  description: In milliseconds, up to 10000. The default is 5000.
                                  minimum: 0
                                  type: integer
                                userInfoUrl:
                                  description: The endpoint itself, which gets the request's bearer token.
                                  type: string
                              type: object
                            when:
                              description: The rule applies only to requests that meet all of these.
                              items:
                                description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                                properties:
                                  all:
                                    description: Conditions that must all hold.
                                    items:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                  any:
                                    description: Conditions of which one must hold.
                                    items:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                  operator:
                                    description: How to compare the selector's value.
                                    enum:
                                    - eq
                                    - neq
                                    - incl
                                    - excl
                                    - matches
                                    - startswith
                                    - endswith
                                    type: string
                                  patternRef:
                                    description: The name of an entry of `patterns`.
                                    type: string
                                  predicate:
                                    description: A CEL expression that must be true.
                                    type: string
                                  selector:
                                    description: A path to the value to compare, such as auth.identity.group.
                                    type: string
                                  value:
                                    description: The text to compare with.
                                    type: string
                                type: object
                              type: array
                          type: object
                        description: >-
                          What to fetch about the caller, as `auth.metadata.<name>`. One that fails is
                          absent.
                        type: object
                      response:
                        description: What the backend and a refused caller are told.
                        properties:
                          protectedResource:
                            description: >-
                              Serves the route's OAuth metadata (RFC 9728), and names it in each 401, as
                              MCP's clients expect.
                            properties:
                              authorizationServers:
                                description: >-
                                  The URLs of the servers that issue its tokens. The default is the `issuerUrl`
                                  of each `jwt` rule.
                                items:
                                  type: string
                                type: array
                              resource:
                                description: The resource's URL. The default is the one that the client has used.
                                type: string
                              scopes:
                                description: The scopes that a client should ask for.
                                items:
                                  type: string
                                type: array
                            type: object
                          success:
                            description: What is passed on when the request is admitted.
                            properties:
                              filters:
                                additionalProperties:
                                  description: One of `plain`, `json`, `wristband` or `secretRef`.
                                  properties:
                                    cache:
                                      description: For a rule that calls another service.
                                      properties:
                                        key:
                                          description: >-
                                            Requests with the same value and credential share an answer. By default only
                                            those with the same question do.
                                          properties:
                                            expression:
                                              description: A CEL expression.
                                              type: string
                                            selector:
                                              description: A path such as auth.identity.sub, or text with such paths in braces.
                                              type: string
                                            value:
                                              description: A constant.
                                              x-kubernetes-preserve-unknown-fields: true
                                          type: object
                                        ttl:
                                          description: For how many seconds, up to 3600. The default is 60, or 10 without `cache`.
                                          minimum: 0
                                          type: integer
                                      type: object
                                    json:
                                      description: An object.
                                      properties:
                                        properties:
                                          additionalProperties:
                                            description: "A value: `expression`, else `selector`, else `value`."
                                            properties:
                                              expression:
                                                description: A CEL expression.
                                                type: string
                                              selector:
                                                description: A path such as auth.identity.sub, or text with such paths in braces.
                                                type: string
                                              value:
                                                description: A constant.
                                                x-kubernetes-preserve-unknown-fields: true
                                            type: object
                                          description: The object's properties. One that has no value is left out.
                                          type: object
                                      required:
                                      - properties
                                      type: object
                                    key:
                                      description: The name to use in place of the entry's own.
                                      type: string
                                    metrics:
                                      description: "Has no effect: verdicts are always counted."
                                      type: boolean
                                    plain:
                                      description: One value. In a header, a list is joined by commas.
                                      properties:
                                        expression:
                                          description: A CEL expression.
                                          type: string
                                        selector:
                                          description: A path such as auth.identity.sub, or text with such paths in braces.
                                          type: string
                                        value:
                                          description: A constant.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                    priority:
                                      description: Lower runs first.
                                      type: integer
                                    routeSelectors:
                                      description: The rule applies only to these rules of the HTTPRoute.
                                      items:
                                        description: >-
                                          Picks the rules of an HTTPRoute that have a match with all that one of these
                                          states.
                                        properties:
                                          hostnames:
                                            description: Only on these of the route's hostnames.
                                            items:
                                              type: string
                                            type: array
                                          matches:
                                            description: As in an HTTPRoute. With none, every rule.
                                            items:
                                              type: object
                                              x-kubernetes-preserve-unknown-fields: true
                                            type: array
                                        type: object
                                      type: array
                                    secretRef:
                                      description: "For a header only: a value that no config, log or expression ever has."
                                      properties:
                                        key:
                                          description: The entry in it.
                                          type: string
                                        name:
                                          description: A Secret in the policy's namespace.
                                          type: string
                                        namespaces:
                                          description: >-
                                            Further namespaces whose routes get the header, beside the policy's own and
                                            those of its Tenant.
                                          items:
                                            type: string
                                          type: array
                                        prefix:
                                          description: Text to put before the value, such as "Bearer ".
                                          type: string
                                      required:
                                      - name
                                      - key
                                      type: object
                                    when:
                                      description: The rule applies only to requests that meet all of these.
                                      items:
                                        description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                                        properties:
                                          all:
                                            description: Conditions that must all hold.
                                            items:
                                              type: object
                                              x-kubernetes-preserve-unknown-fields: true
                                            type: array
                                          any:
                                            description: Conditions of which one must hold.
                                            items:
                                              type: object
                                              x-kubernetes-preserve-unknown-fields: true
                                            type: array
                                          operator:
                                            description: How to compare the selector's value.
                                            enum:
                                            - eq
                                            - neq
                                            - incl
                                            - excl
                                            - matches
                                            - startswith
                                            - endswith
                                            type: string
                                          patternRef:
                                            description: The name of an entry of `patterns`.
                                            type: string
                                          predicate:
                                            description: A CEL expression that must be true.
                                            type: string
                                          selector:
                                            description: A path to the value to compare, such as auth.identity.group.
                                            type: string
                                          value:
                                            description: The text to compare with.
                                            type: string
                                        type: object
                                      type: array
                                    wristband:
                                      description: A JWT that the hub signs.
                                      properties:
                                        customClaims:
                                          additionalProperties:
                                            description: "A value: `expression`, else `selector`, else `value`."
                                            properties:
                                              expression:
                                                description: A CEL expression.
                                                type: string
                                              selector:
                                                description: A path such as auth.identity.sub, or text with such paths in braces.
                                                type: string
                                              value:
                                                description: A constant.
                                                x-kubernetes-preserve-unknown-fields: true
                                            type: object
                                          description: Its claims beside iss, iat, exp and sub.
                                          type: object
                                        issuer:
                                          description: The token's `iss`.
                                          type: string
                                        kuadrantNamespace:
                                          description: >-
                                            Also look for those Secrets in Kuadrant's namespace, as a kuadrant.io/v1 policy
                                            does.
                                          type: boolean
                                        signingKeyRefs:
                                          description: The first signs, and all are published.
                                          items:
                                            properties:
                                              algorithm:
                                                description: What the key signs with.
                                                enum:
                                                - ES256
                                                - ES384
                                                - ES512
                                                - RS256
                                                - RS384
                                                - RS512
                                                type: string
                                              name:
                                                description: >-
                                                  A Secret in the policy's namespace, whose key.pem has the private key. Its name
                                                  is the token's `kid`.
                                                type: string
                                            required:
                                            - name
                                            - algorithm
                                            type: object
                                          type: array
                                        tokenDuration:
                                          description: For how many seconds it is valid. The default is 300.
                                          minimum: 0
                                          type: integer
                                      type: object
                                  type: object
                                description: Values that limits read as `auth.<name>`.
                                type: object
                              headers:
                                additionalProperties:
                                  description: One of `plain`, `json`, `wristband` or `secretRef`.
                                  properties:
                                    cache:
                                      description: For a rule that calls another service.
                                      properties:
                                        key:
                                          description: >-
                                            Requests with the same value and credential share an answer. By default only
                                            those with the same question do.
                                          properties:
                                            expression:
                                              description: A CEL expression.
                                              type: string
                                            selector:
                                              description: A path such as auth.identity.sub, or text with such paths in braces.
                                              type: string
                                            value:
                                              description: A constant.
                                              x-kubernetes-preserve-unknown-fields: true
                                          type: object
                                        ttl:
                                          description: For how many seconds, up to 3600. The default is 60, or 10 without `cache`.
                                          minimum: 0
                                          type: integer
                                      type: object
                                    json:
                                      description: An object.
                                      properties:
                                        properties:
                                          additionalProperties:
                                            description: "A value: `expression`, else `selector`, else `value`."
                                            properties:
                                              expression:
                                                description: A CEL expression.
                                                type: string
                                              selector:
                                                description: A path such as auth.identity.sub, or text with such paths in braces.
                                                type: string
                                              value:
                                                description: A constant.
                                                x-kubernetes-preserve-unknown-fields: true
                                            type: object
                                          description: The object's properties. One that has no value is left out.
                                          type: object
                                      required:
                                      - properties
                                      type: object
                                    key:
                                      description: The name to use in place of the entry's own.
                                      type: string
                                    metrics:
                                      description: "Has no effect: verdicts are always counted."
                                      type: boolean
                                    plain:
                                      description: One value. In a header, a list is joined by commas.
                                      properties:
                                        expression:
                                          description: A CEL expression.
                                          type: string
                                        selector:
                                          description: A path such as auth.identity.sub, or text with such paths in braces.
                                          type: string
                                        value:
                                          description: A constant.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                    priority:
                                      description: Lower runs first.
                                      type: integer
                                    routeSelectors:
                                      description: The rule applies only to these rules of the HTTPRoute.
                                      items:
                                        description: >-
                                          Picks the rules of an HTTPRoute that have a match with all that one of these
                                          states.
                                        properties:
                                          hostnames:
                                            description: Only on these of the route's hostnames.
                                            items:
                                              type: string
                                            type: array
                                          matches:
                                            description: As in an HTTPRoute. With none, every rule.
                                            items:
                                              type: object
                                              x-kubernetes-preserve-unknown-fields: true
                                            type: array
                                        type: object
                                      type: array
                                    secretRef:
                                      description: "For a header only: a value that no config, log or expression ever has."
                                      properties:
                                        key:
                                          description: The entry in it.
                                          type: string
                                        name:
                                          description: A Secret in the policy's namespace.
                                          type: string
                                        namespaces:
                                          description: >-
                                            Further namespaces whose routes get the header, beside the policy's own and
                                            those of its Tenant.
                                          items:
                                            type: string
                                          type: array
                                        prefix:
                                          description: Text to put before the value, such as "Bearer ".
                                          type: string
                                      required:
                                      - name
                                      - key
                                      type: object
                                    when:
                                      description: The rule applies only to requests that meet all of these.
                                      items:
                                        description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                                        properties:
                                          all:
                                            description: Conditions that must all hold.
                                            items:
                                              type: object
                                              x-kubernetes-preserve-unknown-fields: true
                                            type: array
                                          any:
                                            description: Conditions of which one must hold.
                                            items:
                                              type: object
                                              x-kubernetes-preserve-unknown-fields: true
                                            type: array
                                          operator:
                                            description: How to compare the selector's value.
                                            enum:
                                            - eq
                                            - neq
                                            - incl
                                            - excl
                                            - matches
                                            - startswith
                                            - endswith
                                            type: string
                                          patternRef:
                                            description: The name of an entry of `patterns`.
                                            type: string
                                          predicate:
                                            description: A CEL expression that must be true.
                                            type: string
                                          selector:
                                            description: A path to the value to compare, such as auth.identity.group.
                                            type: string
                                          value:
                                            description: The text to compare with.
                                            type: string
                                        type: object
                                      type: array
                                    wristband:
                                      description: A JWT that the hub signs.
                                      properties:
                                        customClaims:
                                          additionalProperties:
                                            description: "A value: `expression`, else `selector`, else `value`."
                                            properties:
                                              expression:
                                                description: A CEL expression.
                                                type: string
                                              selector:
                                                description: A path such as auth.identity.sub, or text with such paths in braces.
                                                type: string
                                              value:
                                                description: A constant.
                                                x-kubernetes-preserve-unknown-fields: true
                                            type: object
                                          description: Its claims beside iss, iat, exp and sub.
                                          type: object
                                        issuer:
                                          description: The token's `iss`.
                                          type: string
                                        kuadrantNamespace:
                                          description: >-
                                            Also look for those Secrets in Kuadrant's namespace, as a kuadrant.io/v1 policy
                                            does.
                                          type: boolean
                                        signingKeyRefs:
                                          description: The first signs, and all are published.
                                          items:
                                            properties:
                                              algorithm:
                                                description: What the key signs with.
                                                enum:
                                                - ES256
                                                - ES384
                                                - ES512
                                                - RS256
                                                - RS384
                                                - RS512
                                                type: string
                                              name:
                                                description: >-
                                                  A Secret in the policy's namespace, whose key.pem has the private key. Its name
                                                  is the token's `kid`.
                                                type: string
                                            required:
                                            - name
                                            - algorithm
                                            type: object
                                          type: array
                                        tokenDuration:
                                          description: For how many seconds it is valid. The default is 300.
                                          minimum: 0
                                          type: integer
                                      type: object
                                  type: object
                                description: Headers for the backend, by name. The client's copies never get through.
                                type: object
                            type: object
                          unauthenticated:
                            description: Changes to the 401.
                            properties:
                              body:
                                description: The body.
                                properties:
                                  expression:
                                    description: A CEL expression.
                                    type: string
                                  selector:
                                    description: A path such as auth.identity.sub, or text with such paths in braces.
                                    type: string
                                  value:
                                    description: A constant.
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                              code:
                                description: The HTTP status.
                                maximum: 599
                                minimum: 300
                                type: integer
                              headers:
                                additionalProperties:
                                  description: "A value: `expression`, else `selector`, else `value`."
                                  properties:
                                    expression:
                                      description: A CEL expression.
                                      type: string
                                    selector:
                                      description: A path such as auth.identity.sub, or text with such paths in braces.
                                      type: string
                                    value:
                                      description: A constant.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                description: >-
                                  Headers. They replace a 401's WWW-Authenticate, and stand beside a 429's
                                  Retry-After. A list sets several cookies.
                                type: object
                              message:
                                description: The reason, which goes in the x-postern-reason header.
                                properties:
                                  expression:
                                    description: A CEL expression.
                                    type: string
                                  selector:
                                    description: A path such as auth.identity.sub, or text with such paths in braces.
                                    type: string
                                  value:
                                    description: A constant.
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                            type: object
                          unauthorized:
                            description: Changes to the 403.
                            properties:
                              body:
                                description: The body.
                                properties:
                                  expression:
                                    description: A CEL expression.
                                    type: string
                                  selector:
                                    description: A path such as auth.identity.sub, or text with such paths in braces.
                                    type: string
                                  value:
                                    description: A constant.
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                              code:
                                description: The HTTP status.
                                maximum: 599
                                minimum: 300
                                type: integer
                              headers:
                                additionalProperties:
                                  description: "A value: `expression`, else `selector`, else `value`."
                                  properties:
                                    expression:
                                      description: A CEL expression.
                                      type: string
                                    selector:
                                      description: A path such as auth.identity.sub, or text with such paths in braces.
                                      type: string
                                    value:
                                      description: A constant.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                description: >-
                                  Headers. They replace a 401's WWW-Authenticate, and stand beside a 429's
                                  Retry-After. A list sets several cookies.
                                type: object
                              message:
                                description: The reason, which goes in the x-postern-reason header.
                                properties:
                                  expression:
                                    description: A CEL expression.
                                    type: string
                                  selector:
                                    description: A path such as auth.identity.sub, or text with such paths in braces.
                                    type: string
                                  value:
                                    description: A constant.
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                            type: object
                        type: object
                      subject:
                        description: >-
                          Who the caller is, in logs and in usage. The default is `sub`, the API key's
                          name or the user's name.
                        properties:
                          expression:
                            description: A CEL expression.
                            type: string
                          selector:
                            description: A path such as auth.identity.sub, or text with such paths in braces.
                            type: string
                          value:
                            description: A constant.
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                    type: object
                  strategy:
                    description: "How this policy meets more specific ones: as a whole (atomic, the default), or rule by rule (merge)."
                    enum:
                    - atomic
                    - merge
                    type: string
                  when:
                    description: The policy applies only to requests that meet all of these.
                    items:
                      description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                      properties:
                        all:
                          description: Conditions that must all hold.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        any:
                          description: Conditions of which one must hold.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        operator:
                          description: How to compare the selector's value.
                          enum:
                          - eq
                          - neq
                          - incl
                          - excl
                          - matches
                          - startswith
                          - endswith
                          type: string
                        patternRef:
                          description: The name of an entry of `patterns`.
                          type: string
                        predicate:
                          description: A CEL expression that must be true.
                          type: string
                        selector:
                          description: A path to the value to compare, such as auth.identity.group.
                          type: string
                        value:
                          description: The text to compare with.
                          type: string
                      type: object
                    type: array
                type: object
              patterns:
                additionalProperties:
                  properties:
                    allOf:
                      description: Conditions that must all hold.
                      items:
                        description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                        properties:
                          all:
                            description: Conditions that must all hold.
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          any:
                            description: Conditions of which one must hold.
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          operator:
                            description: How to compare the selector's value.
                            enum:
                            - eq
                            - neq
                            - incl
                            - excl
                            - matches
                            - startswith
                            - endswith
                            type: string
                          patternRef:
                            description: The name of an entry of `patterns`.
                            type: string
                          predicate:
                            description: A CEL expression that must be true.
                            type: string
                          selector:
                            description: A path to the value to compare, such as auth.identity.group.
                            type: string
                          value:
                            description: The text to compare with.
                            type: string
                        type: object
                      type: array
                  required:
                  - allOf
                  type: object
                description: Named lists of conditions, for `patternRef`.
                type: object
              routeSelectors:
                description: The policy applies only to these rules of its HTTPRoute.
                items:
                  description: >-
                    Picks the rules of an HTTPRoute that have a match with all that one of these
                    states.
                  properties:
                    hostnames:
                      description: Only on these of the route's hostnames.
                      items:
                        type: string
                      type: array
                    matches:
                      description: As in an HTTPRoute. With none, every rule.
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                  type: object
                type: array
              rules:
                description: Who may call, and what the backend and the caller are told.
                properties:
                  authentication:
                    additionalProperties:
                      description: One way to learn who the caller is.
                      properties:
                        anonymous:
                          description: Admits everyone.
                          type: object
                        apiKey:
                          description: Keys held in Secrets or ApiKeySets.
                          properties:
                            allNamespaces:
                              description: >-
                                Look in every namespace, or all of the policy's Tenant. Anyone who can create a
                                Secret there can mint a key.
                              type: boolean
                            entries:
                              description: The entries of a Secret that each hold a key. The default is `api_key`.
                              items:
                                type: string
                              type: array
                            kuadrantNamespace:
                              description: >-
                                Look in the controller's --kuadrant-namespace, as kuadrant.io/v1 does, and not
                                in the policy's.
                              type: boolean
                            selector:
                              description: The labels of the Secrets and ApiKeySets that hold the keys.
                              properties:
                                matchExpressions:
                                  description: Requirements that must all hold.
                                  items:
                                    properties:
                                      key:
                                        description: The label's name.
                                        type: string
                                      operator:
                                        description: How the label relates to the values.
                                        enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                        type: string
                                      values:
                                        description: For `In` and `NotIn`.
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  description: Labels that must all be present, with these values.
                                  type: object
                              type: object
                          required:
                          - selector
                          type: object
                        bareChallenge:
                          description: >-
                            Leave `error="invalid_token"` out of the challenge to a refused token, as
                            Kuadrant does.
                          type: boolean
                        basic:
                          description: A user's name and password, from an htpasswd file.
                          properties:
                            htpasswdRef:
                              description: Where the users and their hashed passwords are.
                              properties:
                                key:
                                  description: The entry in it. The default is .htpasswd.
                                  type: string
                                name:
                                  description: A Secret in the policy's namespace.
                                  type: string
                              required:
                              - name
                              type: object
                          required:
                          - htpasswdRef
                          type: object
                        cache:
                          description: For a rule that calls another service.
                          properties:
                            key:
                              description: >-
                                Requests with the same value and credential share an answer. By default only
                                those with the same question do.
                              properties:
                                expression:
                                  description: A CEL expression.
                                  type: string
                                selector:
                                  description: A path such as auth.identity.sub, or text with such paths in braces.
                                  type: string
                                value:
                                  description: A constant.
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                            ttl:
                              description: For how many seconds, up to 3600. The default is 60, or 10 without `cache`.
                              minimum: 0
                              type: integer
                          type: object
                        credentials:
                          description: "Where the key or token is. The default is `Authorization: Bearer`."
                          properties:
                            authorizationHeader:
                              description: In the Authorization header, after a prefix.
                              properties:
                                prefix:
                                  description: Compared without regard to case. The default is Bearer.
                                  type: string
                              type: object
                            cookie:
                              description: A cookie.
                              properties:
                                name:
                                  description: Its name.
                                  minLength: 1
                                  type: string
                              required:
                              - name
                              type: object
                            customHeader:
                              description: The whole value of a header.
                              properties:
                                name:
                                  description: Its name.
                                  minLength: 1
                                  type: string
                              required:
                              - name
                              type: object
                            queryString:
                              description: A query parameter.
                              properties:
                                name:
                                  description: Its name.
                                  minLength: 1
                                  type: string
                              required:
                              - name
                              type: object
                            strip:
                              description: Remove the credential from the request, so that the backend does not get it.
                              type: boolean
                            webSocketProtocol:
                              description: >-
                                An entry of Sec-WebSocket-Protocol, which is the only header that a browser
                                lets a WebSocket set.
                              properties:
                                prefix:
                                  description: What the entry starts with, such as "bearer.". The rest of it is the credential.
                                  minLength: 1
                                  type: string
                              required:
                              - prefix
                              type: object
                          type: object
                        defaults:
                          additionalProperties:
                            description: "A value: `expression`, else `selector`, else `value`."
                            properties:
                              expression:
                                description: A CEL expression.
                                type: string
                              selector:
                                description: A path such as auth.identity.sub, or text with such paths in braces.
                                type: string
                              value:
                                description: A constant.
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                          description: Identity properties to set where they are absent.
                          type: object
                        hmac:
                          description: A webhook's signature of its body.
                          properties:
                            previousSecretRef:
                              description: Another that is accepted too, while the sender's is being changed.
                              properties:
                                key:
                                  description: The entry in it.
                                  type: string
                                name:
                                  description: A Secret in the policy's namespace.
                                  type: string
                              required:
                              - name
                              - key
                              type: object
                            scheme:
                              description: Whose way of signing it is.
                              enum:
                              - GitHub
                              - Stripe
                              - Slack
                              - StandardWebhooks
                              type: string
                            secretRef:
                              description: The secret that the sender signs with, in the policy's namespace.
                              properties:
                                key:
                                  description: The entry in it.
                                  type: string
                                name:
                                  description: A Secret in the policy's namespace.
                                  type: string
                              required:
                              - name
                              - key
                              type: object
                          required:
                          - scheme
                          - secretRef
                          type: object
                        jwt:
                          description: A signed JSON Web Token.
                          properties:
                            anyIssuer:
                              description: With `issuerUrl`, do not check `iss`, as Kuadrant does not.
                              type: boolean
                            audiences:
                              description: Tokens must name one of these in `aud`.
                              items:
                                type: string
                              type: array
                            issuer:
                              description: >-
                                The `iss` that tokens must have. With `issuerUrl`, the default is the issuer
                                that it names.
                              type: string
                            issuerUrl:
                              description: An OpenID Connect issuer, whose discovery document says where its keys are.
                              type: string
                            jwks:
                              description: A JSON Web Key Set, as JSON text or as an object.
                              x-kubernetes-preserve-unknown-fields: true
                            jwksUrl:
                              description: The URL of a JSON Web Key Set.
                              type: string
                            otherAudienceCode:
                              description: "The status for a token that is good, but names none of `audiences`: 401, which is the default, or 403."
                              maximum: 65535
                              minimum: 0
                              type: integer
                            requireExpiry:
                              description: >-
                                Whether a token must have `exp`. The default is true. One that has it expires
                                either way.
                              type: boolean
                            timeout:
                              description: "Has no effect: Postern fetches keys in the background, with a timeout of its own."
                              minimum: 0
                              type: integer
                            ttl:
                              description: Seconds between refreshes of the keys. The default is 300.
                              minimum: 0
                              type: integer
                          type: object
                        kubernetesTokenReview:
                          description: A token that the API server accepts.
                          properties:
                            audiences:
                              description: The token must be for one of these. The default is the request's host.
                              items:
                                type: string
                              type: array
                            timeout:
                              description: In milliseconds, up to 10000. The default is 5000.
                              minimum: 0
                              type: integer
                          type: object
                        metrics:
                          description: "Has no effect: verdicts are always counted."
                          type: boolean
                        oauth2Introspection:
                          description: A token that an OAuth 2.0 server says is active.
                          properties:
                            credentialsRef:
                              description: A Secret in the policy's namespace, with `clientID` and `clientSecret`.
                              properties:
                                name:
                                  description: The Secret's name.
                                  type: string
                              required:
                              - name
                              type: object
                            endpoint:
                              description: The URL of the introspection endpoint.
                              type: string
                            timeout:
                              description: In milliseconds, up to 10000. The default is 5000.
                              minimum: 0
                              type: integer
                            tokenTypeHint:
                              description: The default is access_token.
                              type: string
                          required:
                          - endpoint
                          - credentialsRef
                          type: object
                        oidc:
                          description: Logs a browser in at an OpenID provider.
                          properties:
                            clientRef:
                              description: >-
                                A Secret in the policy's namespace with clientID and, unless the client is
                                public, clientSecret.
                              properties:
                                name:
                                  description: The Secret's name.
                                  type: string
                              required:
                              - name
                              type: object
                            cookieSecretRef:
                              description: >-
                                What the cookie's key is derived from, of at least 16 bytes. The default is the
                                hub's own secret.
                              properties:
                                key:
                                  description: The entry in it.
                                  type: string
                                name:
                                  description: A Secret in the policy's namespace.
                                  type: string
                              required:
                              - name
                              - key
                              type: object
                            forwardAccessToken:
                              description: "The backend gets the user's access token, as `Authorization: Bearer`."
                              type: boolean
                            issuerUrl:
                              description: The OpenID provider, whose discovery document says where its endpoints are.
                              type: string
                            logoutPath:
                              description: The path that logs the user out. The default is /oauth2/logout.
                              type: string
                            parameters:
                              additionalProperties:
                                type: string
                              description: More parameters for the provider's login page, such as audience or prompt.
                              type: object
                            postLogoutUrl:
                              description: Where the browser goes after a logout. The provider must know this URL.
                              type: string
                            previousCookieSecretRef:
                              description: The one before it, whose sessions go on while the key is rotated.
                              properties:
                                key:
                                  description: The entry in it.
                                  type: string
                                name:
                                  description: A Secret in the policy's namespace.
                                  type: string
                              required:
                              - name
                              - key
                              type: object
                            redirectUrl:
                              description: "Where the provider sends the browser back to: a path, or a whole URL. The default is /oauth2/callback."
                              type: string
                            scopes:
                              description: The scopes to ask for beside openid.
                              items:
                                type: string
                              type: array
                          required:
                          - issuerUrl
                          - clientRef
                          type: object
                        overrides:
                          additionalProperties:
                            description: "A value: `expression`, else `selector`, else `value`."
                            properties:
                              expression:
                                description: A CEL expression.
                                type: string
                              selector:
                                description: A path such as auth.identity.sub, or text with such paths in braces.
                                type: string
                              value:
                                description: A constant.
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                          description: Identity properties to set always.
                          type: object
                        plain:
                          description: Takes the identity from the request, unverified.
                          properties:
                            expression:
                              description: A CEL expression.
                              type: string
                            selector:
                              description: A path such as auth.identity.sub, or text with such paths in braces.
                              type: string
                            value:
                              description: A constant.
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                        priority:
                          description: Lower runs first.
                          type: integer
                        routeSelectors:
                          description: The rule applies only to these rules of the HTTPRoute.
                          items:
                            description: >-
                              Picks the rules of an HTTPRoute that have a match with all that one of these
                              states.
                            properties:
                              hostnames:
                                description: Only on these of the route's hostnames.
                                items:
                                  type: string
                                type: array
                              matches:
                                description: As in an HTTPRoute. With none, every rule.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                            type: object
                          type: array
                        when:
                          description: The rule applies only to requests that meet all of these.
                          items:
                            description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                            properties:
                              all:
                                description: Conditions that must all hold.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              any:
                                description: Conditions of which one must hold.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              operator:
                                description: How to compare the selector's value.
                                enum:
                                - eq
                                - neq
                                - incl
                                - excl
                                - matches
                                - startswith
                                - endswith
                                type: string
                              patternRef:
                                description: The name of an entry of `patterns`.
                                type: string
                              predicate:
                                description: A CEL expression that must be true.
                                type: string
                              selector:
                                description: A path to the value to compare, such as auth.identity.group.
                                type: string
                              value:
                                description: The text to compare with.
                                type: string
                            type: object
                          type: array
                        x509:
                          description: A client certificate from a CA that a Secret holds.
                          properties:
                            allNamespaces:
                              description: As for API keys.
                              type: boolean
                            kuadrantNamespace:
                              description: As for API keys.
                              type: boolean
                            selector:
                              description: The labels of the Secrets that hold the CAs, under `tls.crt` or else `ca.crt`.
                              properties:
                                matchExpressions:
                                  description: Requirements that must all hold.
                                  items:
                                    properties:
                                      key:
                                        description: The label's name.
                                        type: string
                                      operator:
                                        description: How the label relates to the values.
                                        enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                        type: string
                                      values:
                                        description: For `In` and `NotIn`.
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  description: Labels that must all be present, with these values.
                                  type: object
                              type: object
                            source:
                              description: Where the certificate is. The default is X-Forwarded-Client-Cert.
                              properties:
                                clientCertHeader:
                                  description: A header in the form of RFC 9440.
                                  type: string
                                expression:
                                  description: CEL that gives URL-encoded PEM.
                                  type: string
                                xfccHeader:
                                  description: A header in the form of X-Forwarded-Client-Cert.
                                  type: string
                              type: object
                          required:
                          - selector
                          type: object
                      type: object
                    description: >-
                      Ways to learn who the caller is, by name. The first that succeeds wins; if none
                      does, 401.
                    type: object
                  authorization:
                    additionalProperties:
                      description: A check on the caller.
                      properties:
                        cache:
                          description: For a rule that calls another service.
                          properties:
                            key:
                              description: >-
                                Requests with the same value and credential share an answer. By default only
                                those with the same question do.
                              properties:
                                expression:
                                  description: A CEL expression.
                                  type: string
                                selector:
                                  description: A path such as auth.identity.sub, or text with such paths in braces.
                                  type: string
                                value:
                                  description: A constant.
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                            ttl:
                              description: For how many seconds, up to 3600. The default is 60, or 10 without `cache`.
                              minimum: 0
                              type: integer
                          type: object
                        ip:
                          description: Lists that the client's address must be in, or must not.
                          properties:
                            allow:
                              description: >-
                                Addresses or CIDRs, of IPv4 or IPv6. If there is such a list, only these
                                clients pass.
                              items:
                                type: string
                              type: array
                            deny:
                              description: These clients are refused, even if `allow` has them.
                              items:
                                type: string
                              type: array
                          type: object
                        kubernetesSubjectAccessReview:
                          description: What Kubernetes' RBAC must allow.
                          properties:
                            authorizationGroups:
                              description: The user's groups, as a value. It takes the place of `groups`.
                              properties:
                                expression:
                                  description: A CEL expression.
                                  type: string
                                selector:
                                  description: A path such as auth.identity.sub, or text with such paths in braces.
                                  type: string
                                value:
                                  description: A constant.
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                            groups:
                              description: The user's groups, as constants.
                              items:
                                type: string
                              type: array
                            resourceAttributes:
                              description: What the user must be allowed. Without it, the request's method on its path.
                              properties:
                                group:
                                  description: The API group.
                                  properties:
                                    expression:
                                      description: A CEL expression.
                                      type: string
                                    selector:
                                      description: A path such as auth.identity.sub, or text with such paths in braces.
                                      type: string
                                    value:
                                      description: A constant.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                name:
                                  description: The object's name.
                                  properties:
                                    expression:
                                      description: A CEL expression.
                                      type: string
                                    selector:
                                      description: A path such as auth.identity.sub, or text with such paths in braces.
                                      type: string
                                    value:
                                      description: A constant.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                namespace:
                                  description: The object's namespace.
                                  properties:
                                    expression:
                                      description: A CEL expression.
                                      type: string
                                    selector:
                                      description: A path such as auth.identity.sub, or text with such paths in braces.
                                      type: string
                                    value:
                                      description: A constant.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                resource:
                                  description: The resource, in the plural.
                                  properties:
                                    expression:
                                      description: A CEL expression.
                                      type: string
                                    selector:
                                      description: A path such as auth.identity.sub, or text with such paths in braces.
                                      type: string
                                    value:
                                      description: A constant.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                subresource:
                                  description: The subresource.
                                  properties:
                                    expression:
                                      description: A CEL expression.
                                      type: string
                                    selector:
                                      description: A path such as auth.identity.sub, or text with such paths in braces.
                                      type: string
                                    value:
                                      description: A constant.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                verb:
                                  description: The verb.
                                  properties:
                                    expression:
                                      description: A CEL expression.
                                      type: string
                                    selector:
                                      description: A path such as auth.identity.sub, or text with such paths in braces.
                                      type: string
                                    value:
                                      description: A constant.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                              type: object
                            timeout:
                              description: In milliseconds, up to 10000. The default is 5000.
                              minimum: 0
                              type: integer
                            user:
                              description: The user to ask about.
                              properties:
                                expression:
                                  description: A CEL expression.
                                  type: string
                                selector:
                                  description: A path such as auth.identity.sub, or text with such paths in braces.
                                  type: string
                                value:
                                  description: A constant.
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                          type: object
                        metrics:
                          description: "Has no effect: verdicts are always counted."
                          type: boolean
                        opa:
                          description: A Rego program whose `allow` must be true.
                          properties:
                            allValues:
                              description: Give later rules all the program's values, as `auth.authorization.<name>`.
                              type: boolean
                            externalPolicy:
                              description: Where to fetch the program.
                              properties:
                                body:
                                  description: The whole body.
                                  properties:
                                    expression:
                                      description: A CEL expression.
                                      type: string
                                    selector:
                                      description: A path such as auth.identity.sub, or text with such paths in braces.
                                      type: string
                                    value:
                                      description: A constant.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                bodyParameters:
                                  additionalProperties:
                                    description: "A value: `expression`, else `selector`, else `value`."
                                    properties:
                                      expression:
                                        description: A CEL expression.
                                        type: string
                                      selector:
                                        description: A path such as auth.identity.sub, or text with such paths in braces.
                                        type: string
                                      value:
                                        description: A constant.
                                        x-kubernetes-preserve-unknown-fields: true
                                    type: object
                                  description: The body's fields, if there is no `body`.
                                  type: object
                                contentType:
                                  description: How the fields are encoded. The default is a form.
                                  enum:
                                  - application/x-www-form-urlencoded
                                  - application/json
                                  type: string
                                credentials:
                                  description: "Where to put the secret or the token. The default is `Authorization: Bearer`."
                                  properties:
                                    authorizationHeader:
                                      description: In the Authorization header, after a prefix.
                                      properties:
                                        prefix:
                                          description: Compared without regard to case. The default is Bearer.
                                          type: string
                                      type: object
                                    cookie:
                                      description: A cookie.
                                      properties:
                                        name:
                                          description: Its name.
                                          minLength: 1
                                          type: string
                                      required:
                                      - name
                                      type: object
                                    customHeader:
                                      description: The whole value of a header.
                                      properties:
                                        name:
                                          description: Its name.
                                          minLength: 1
                                          type: string
                                      required:
                                      - name
                                      type: object
                                    queryString:
                                      description: A query parameter.
                                      properties:
                                        name:
                                          description: Its name.
                                          minLength: 1
                                          type: string
                                      required:
                                      - name
                                      type: object
                                    strip:
                                      description: Remove the credential from the request, so that the backend does not get it.
                                      type: boolean
                                    webSocketProtocol:
                                      description: >-
                                        An entry of Sec-WebSocket-Protocol, which is the only header that a browser
                                        lets a WebSocket set.
                                      properties:
                                        prefix:
                                          description: What the entry starts with, such as "bearer.". The rest of it is the credential.
                                          minLength: 1
                                          type: string
                                      required:
                                      - prefix
                                      type: object
                                  type: object
                                headers:
                                  additionalProperties:
                                    description: "A value: `expression`, else `selector`, else `value`."
                                    properties:
                                      expression:
                                        description: A CEL expression.
                                        type: string
                                      selector:
                                        description: A path such as auth.identity.sub, or text with such paths in braces.
                                        type: string
                                      value:
                                        description: A constant.
                                        x-kubernetes-preserve-unknown-fields: true
                                    type: object
                                  description: Headers, by name.
                                  type: object
                                method:
                                  description: The default is GET.
                                  type: string
                                oauth2:
                                  description: Get a token with OAuth 2.0 client credentials, and send that.
                                  properties:
                                    cache:
                                      description: Reuse the token until it expires. The default is true.
                                      type: boolean
                                    clientId:
                                      description: The client's name.
                                      type: string
                                    clientSecretRef:
                                      description: The client's secret.
                                      properties:
                                        key:
                                          description: The entry in it.
                                          type: string
                                        name:
                                          description: A Secret in the policy's namespace.
                                          type: string
                                      required:
                                      - name
                                      - key
                                      type: object
                                    extraParams:
                                      additionalProperties:
                                        type: string
                                      description: More fields for the request.
                                      type: object
                                    scopes:
                                      description: The scopes to ask for.
                                      items:
                                        type: string
                                      type: array
                                    tokenUrl:
                                      description: Where to get the token.
                                      type: string
                                  required:
                                  - tokenUrl
                                  - clientId
                                  - clientSecretRef
                                  type: object
                                sharedSecretRef:
                                  description: A secret to send.
                                  properties:
                                    key:
                                      description: The entry in it.
                                      type: string
                                    name:
                                      description: A Secret in the policy's namespace.
                                      type: string
                                  required:
                                  - name
                                  - key
                                  type: object
                                timeout:
                                  description: In milliseconds, up to 10000. The default is 5000.
                                  minimum: 0
                                  type: integer
                                ttl:
                                  description: "For `externalPolicy`: seconds between fetches of the program. The default is 300."
                                  minimum: 0
                                  type: integer
                                url:
                                  description: A URL, which may have selectors in braces.
                                  type: string
                                urlExpression:
                                  description: CEL that gives the URL.
                                  type: string
                              type: object
                            rego:
                              description: The program, without a `package` line.
                              type: string
                            version:
                              description: Rego's syntax. The default is v0.
                              enum:
                              - v0
                              - v1
                              type: string
                          type: object
                        patternMatching:
                          description: Conditions on the request and the identity.
                          properties:
                            patterns:
                              description: All must hold. One that cannot be evaluated denies.
                              items:
                                description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                                properties:
                                  all:
                                    description: Conditions that must all hold.
                                    items:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                  any:
                                    description: Conditions of which one must hold.
                                    items:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                  operator:
                                    description: How to compare the selector's value.
                                    enum:
                                    - eq
                                    - neq
                                    - incl
                                    - excl
                                    - matches
                                    - startswith
                                    - endswith
                                    type: string
                                  patternRef:
                                    description: The name of an entry of `patterns`.
                                    type: string
                                  predicate:
                                    description: A CEL expression that must be true.
                                    type: string
                                  selector:
                                    description: A path to the value to compare, such as auth.identity.group.
                                    type: string
                                  value:
                                    description: The text to compare with.
                                    type: string
                                type: object
                              type: array
                          required:
                          - patterns
                          type: object
                        priority:
                          description: Lower runs first.
                          type: integer
                        routeSelectors:
                          description: The rule applies only to these rules of the HTTPRoute.
                          items:
                            description: >-
                              Picks the rules of an HTTPRoute that have a match with all that one of these
                              states.
                            properties:
                              hostnames:
                                description: Only on these of the route's hostnames.
                                items:
                                  type: string
                                type: array
                              matches:
                                description: As in an HTTPRoute. With none, every rule.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                            type: object
                          type: array
                        spicedb:
                          description: A permission that SpiceDB must confirm.
                          properties:
                            endpoint:
                              description: The host and port of its gRPC interface.
                              type: string
                            insecure:
                              description: Connect without TLS.
                              type: boolean
                            permission:
                              description: The permission's name.
                              properties:
                                expression:
                                  description: A CEL expression.
                                  type: string
                                selector:
                                  description: A path such as auth.identity.sub, or text with such paths in braces.
                                  type: string
                                value:
                                  description: A constant.
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                            resource:
                              description: What the permission is on.
                              properties:
                                kind:
                                  description: Its type.
                                  properties:
                                    expression:
                                      description: A CEL expression.
                                      type: string
                                    selector:
                                      description: A path such as auth.identity.sub, or text with such paths in braces.
                                      type: string
                                    value:
                                      description: A constant.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                name:
                                  description: Its id.
                                  properties:
                                    expression:
                                      description: A CEL expression.
                                      type: string
                                    selector:
                                      description: A path such as auth.identity.sub, or text with such paths in braces.
                                      type: string
                                    value:
                                      description: A constant.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                              required:
                              - kind
                              - name
                              type: object
                            sharedSecretRef:
                              description: Its preshared key.
                              properties:
                                key:
                                  description: The entry in it.
                                  type: string
                                name:
                                  description: A Secret in the policy's namespace.
                                  type: string
                              required:
                              - name
                              - key
                              type: object
                            subject:
                              description: Who must have the permission.
                              properties:
                                kind:
                                  description: Its type.
                                  properties:
                                    expression:
                                      description: A CEL expression.
                                      type: string
                                    selector:
                                      description: A path such as auth.identity.sub, or text with such paths in braces.
                                      type: string
                                    value:
                                      description: A constant.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                name:
                                  description: Its id.
                                  properties:
                                    expression:
                                      description: A CEL expression.
                                      type: string
                                    selector:
                                      description: A path such as auth.identity.sub, or text with such paths in braces.
                                      type: string
                                    value:
                                      description: A constant.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                              required:
                              - kind
                              - name
                              type: object
                            timeout:
                              description: In milliseconds, up to 10000. The default is 5000.
                              minimum: 0
                              type: integer
                          type: object
                        when:
                          description: The rule applies only to requests that meet all of these.
                          items:
                            description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                            properties:
                              all:
                                description: Conditions that must all hold.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              any:
                                description: Conditions of which one must hold.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              operator:
                                description: How to compare the selector's value.
                                enum:
                                - eq
                                - neq
                                - incl
                                - excl
                                - matches
                                - startswith
                                - endswith
                                type: string
                              patternRef:
                                description: The name of an entry of `patterns`.
                                type: string
                              predicate:
                                description: A CEL expression that must be true.
                                type: string
                              selector:
                                description: A path to the value to compare, such as auth.identity.group.
                                type: string
                              value:
                                description: The text to compare with.
                                type: string
                            type: object
                          type: array
                      type: object
                    description: Checks on the caller, by name. All must pass, or 403.
                    type: object
                  callbacks:
                    additionalProperties:
                      description: A call that decides nothing.
                      properties:
                        cache:
                          description: For a rule that calls another service.
                          properties:
                            key:
                              description: >-
                                Requests with the same value and credential share an answer. By default only
                                those with the same question do.
                              properties:
                                expression:
                                  description: A CEL expression.
                                  type: string
                                selector:
                                  description: A path such as auth.identity.sub, or text with such paths in braces.
                                  type: string
                                value:
                                  description: A constant.
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                            ttl:
                              description: For how many seconds, up to 3600. The default is 60, or 10 without `cache`.
                              minimum: 0
                              type: integer
                          type: object
                        http:
                          description: The request to make.
                          properties:
                            body:
                              description: The whole body.
                              properties:
                                expression:
                                  description: A CEL expression.
                                  type: string
                                selector:
                                  description: A path such as auth.identity.sub, or text with such paths in braces.
                                  type: string
                                value:
                                  description: A constant.
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                            bodyParameters:
                              additionalProperties:
                                description: "A value: `expression`, else `selector`, else `value`."
                                properties:
                                  expression:
                                    description: A CEL expression.
                                    type: string
                                  selector:
                                    description: A path such as auth.identity.sub, or text with such paths in braces.
                                    type: string
                                  value:
                                    description: A constant.
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                              description: The body's fields, if there is no `body`.
                              type: object
                            contentType:
                              description: How the fields are encoded. The default is a form.
                              enum:
                              - application/x-www-form-urlencoded
                              - application/json
                              type: string
                            credentials:
                              description: "Where to put the secret or the token. The default is `Authorization: Bearer`."
                              properties:
                                authorizationHeader:
                                  description: In the Authorization header, after a prefix.
                                  properties:
                                    prefix:
                                      description: Compared without regard to case. The default is Bearer.
                                      type: string
                                  type: object
                                cookie:
                                  description: A cookie.
                                  properties:
                                    name:
                                      description: Its name.
                                      minLength: 1
                                      type: string
                                  required:
                                  - name
                                  type: object
                                customHeader:
                                  description: The whole value of a header.
                                  properties:
                                    name:
                                      description: Its name.
                                      minLength: 1
                                      type: string
                                  required:
                                  - name
                                  type: object
                                queryString:
                                  description: A query parameter.
                                  properties:
                                    name:
                                      description: Its name.
                                      minLength: 1
                                      type: string
                                  required:
                                  - name
                                  type: object
                                strip:
                                  description: Remove the credential from the request, so that the backend does not get it.
                                  type: boolean
                                webSocketProtocol:
                                  description: >-
                                    An entry of Sec-WebSocket-Protocol, which is the only header that a browser
                                    lets a WebSocket set.
                                  properties:
                                    prefix:
                                      description: What the entry starts with, such as "bearer.". The rest of it is the credential.
                                      minLength: 1
                                      type: string
                                  required:
                                  - prefix
                                  type: object
                              type: object
                            headers:
                              additionalProperties:
                                description: "A value: `expression`, else `selector`, else `value`."
                                properties:
                                  expression:
                                    description: A CEL expression.
                                    type: string
                                  selector:
                                    description: A path such as auth.identity.sub, or text with such paths in braces.
                                    type: string
                                  value:
                                    description: A constant.
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                              description: Headers, by name.
                              type: object
                            method:
                              description: The default is GET.
                              type: string
                            oauth2:
                              description: Get a token with OAuth 2.0 client credentials, and send that.
                              properties:
                                cache:
                                  description: Reuse the token until it expires. The default is true.
                                  type: boolean
                                clientId:
                                  description: The client's name.
                                  type: string
                                clientSecretRef:
                                  description: The client's secret.
                                  properties:
                                    key:
                                      description: The entry in it.
                                      type: string
                                    name:
                                      description: A Secret in the policy's namespace.
                                      type: string
                                  required:
                                  - name
                                  - key
                                  type: object
                                extraParams:
                                  additionalProperties:
                                    type: string
                                  description: More fields for the request.
                                  type: object
                                scopes:
                                  description: The scopes to ask for.
                                  items:
                                    type: string
                                  type: array
                                tokenUrl:
                                  description: Where to get the token.
                                  type: string
                              required:
                              - tokenUrl
                              - clientId
                              - clientSecretRef
                              type: object
                            sharedSecretRef:
                              description: A secret to send.
                              properties:
                                key:
                                  description: The entry in it.
                                  type: string
                                name:
                                  description: A Secret in the policy's namespace.
                                  type: string
                              required:
                              - name
                              - key
                              type: object
                            timeout:
                              description: In milliseconds, up to 10000. The default is 5000.
                              minimum: 0
                              type: integer
                            ttl:
                              description: "For `externalPolicy`: seconds between fetches of the program. The default is 300."
                              minimum: 0
                              type: integer
                            url:
                              description: A URL, which may have selectors in braces.
                              type: string
                            urlExpression:
                              description: CEL that gives the URL.
                              type: string
                          type: object
                        metrics:
                          description: "Has no effect: verdicts are always counted."
                          type: boolean
                        priority:
                          description: Lower runs first.
                          type: integer
                        routeSelectors:
                          description: The rule applies only to these rules of the HTTPRoute.
                          items:
                            description: >-
                              Picks the rules of an HTTPRoute that have a match with all that one of these
                              states.
                            properties:
                              hostnames:
                                description: Only on these of the route's hostnames.
                                items:
                                  type: string
                                type: array
                              matches:
                                description: As in an HTTPRoute. With none, every rule.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                            type: object
                          type: array
                        when:
                          description: The rule applies only to requests that meet all of these.
                          items:
                            description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                            properties:
                              all:
                                description: Conditions that must all hold.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              any:
                                description: Conditions of which one must hold.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              operator:
                                description: How to compare the selector's value.
                                enum:
                                - eq
                                - neq
                                - incl
                                - excl
                                - matches
                                - startswith
                                - endswith
                                type: string
                              patternRef:
                                description: The name of an entry of `patterns`.
                                type: string
                              predicate:
                                description: A CEL expression that must be true.
                                type: string
                              selector:
                                description: A path to the value to compare, such as auth.identity.group.
                                type: string
                              value:
                                description: The text to compare with.
                                type: string
                            type: object
                          type: array
                      type: object
                    description: Calls to make after the verdict, whatever it is.
                    type: object
                  metadata:
                    additionalProperties:
                      description: One of `http`, `userInfo` or `uma`.
                      properties:
                        cache:
                          description: For a rule that calls another service.
                          properties:
                            key:
                              description: >-
                                Requests with the same value and credential share an answer. By default only
                                those with the same question do.
                              properties:
                                expression:
                                  description: A CEL expression.
                                  type: string
                                selector:
                                  description: A path such as auth.identity.sub, or text with such paths in braces.
                                  type: string
                                value:
                                  description: A constant.
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                            ttl:
                              description: For how many seconds, up to 3600. The default is 60, or 10 without `cache`.
                              minimum: 0
                              type: integer
                          type: object
                        http:
                          description: The answer to a request.
                          properties:
                            body:
                              description: The whole body.
                              properties:
                                expression:
                                  description: A CEL expression.
                                  type: string
                                selector:
                                  description: A path such as auth.identity.sub, or text with such paths in braces.
                                  type: string
                                value:
                                  description: A constant.
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                            bodyParameters:
                              additionalProperties:
                                description: "A value: `expression`, else `selector`, else `value`."
                                properties:
                                  expression:
                                    description: A CEL expression.
                                    type: string
                                  selector:
                                    description: A path such as auth.identity.sub, or text with such paths in braces.
                                    type: string
                                  value:
                                    description: A constant.
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                              description: The body's fields, if there is no `body`.
                              type: object
                            contentType:
                              description: How the fields are encoded. The default is a form.
                              enum:
                              - application/x-www-form-urlencoded
                              - application/json
                              type: string
                            credentials:
                              description: "Where to put the secret or the token. The default is `Authorization: Bearer`."
                              properties:
                                authorizationHeader:
                                  description: In the Authorization header, after a prefix.
                                  properties:
                                    prefix:
                                      description: Compared without regard to case. The default is Bearer.
                                      type: string
                                  type: object
                                cookie:
                                  description: A cookie.
                                  properties:
                                    name:
                                      description: Its name.
                                      minLength: 1
                                      type: string
                                  required:
                                  - name
                                  type: object
                                customHeader:
                                  description: The whole value of a header.
                                  properties:
                                    name:
                                      description: Its name.
                                      minLength: 1
                                      type: string
                                  required:
                                  - name
                                  type: object
                                queryString:
                                  description: A query parameter.
                                  properties:
                                    name:
                                      description: Its name.
                                      minLength: 1
                                      type: string
                                  required:
                                  - name
                                  type: object
                                strip:
                                  description: Remove the credential from the request, so that the backend does not get it.
                                  type: boolean
                                webSocketProtocol:
                                  description: >-
                                    An entry of Sec-WebSocket-Protocol, which is the only header that a browser
                                    lets a WebSocket set.
                                  properties:
                                    prefix:
                                      description: What the entry starts with, such as "bearer.". The rest of it is the credential.
                                      minLength: 1
                                      type: string
                                  required:
                                  - prefix
                                  type: object
                              type: object
                            headers:
                              additionalProperties:
                                description: "A value: `expression`, else `selector`, else `value`."
                                properties:
                                  expression:
                                    description: A CEL expression.
                                    type: string
                                  selector:
                                    description: A path such as auth.identity.sub, or text with such paths in braces.
                                    type: string
                                  value:
                                    description: A constant.
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                              description: Headers, by name.
                              type: object
                            method:
                              description: The default is GET.
                              type: string
                            oauth2:
                              description: Get a token with OAuth 2.0 client credentials, and send that.
                              properties:
                                cache:
                                  description: Reuse the token until it expires. The default is true.
                                  type: boolean
                                clientId:
                                  description: The client's name.
                                  type: string
                                clientSecretRef:
                                  description: The client's secret.
                                  properties:
                                    key:
                                      description: The entry in it.
                                      type: string
                                    name:
                                      description: A Secret in the policy's namespace.
                                      type: string
                                  required:
                                  - name
                                  - key
                                  type: object
                                extraParams:
                                  additionalProperties:
                                    type: string
                                  description: More fields for the request.
                                  type: object
                                scopes:
                                  description: The scopes to ask for.
                                  items:
                                    type: string
                                  type: array
                                tokenUrl:
                                  description: Where to get the token.
                                  type: string
                              required:
                              - tokenUrl
                              - clientId
                              - clientSecretRef
                              type: object
                            sharedSecretRef:
                              description: A secret to send.
                              properties:
                                key:
                                  description: The entry in it.
                                  type: string
                                name:
                                  description: A Secret in the policy's namespace.
                                  type: string
                              required:
                              - name
                              - key
                              type: object
                            timeout:
                              description: In milliseconds, up to 10000. The default is 5000.
                              minimum: 0
                              type: integer
                            ttl:
                              description: "For `externalPolicy`: seconds between fetches of the program. The default is 300."
                              minimum: 0
                              type: integer
                            url:
                              description: A URL, which may have selectors in braces.
                              type: string
                            urlExpression:
                              description: CEL that gives the URL.
                              type: string
                          type: object
                        metrics:
                          description: "Has no effect: verdicts are always counted."
                          type: boolean
                        priority:
                          description: Lower runs first.
                          type: integer
                        routeSelectors:
                          description: The rule applies only to these rules of the HTTPRoute.
                          items:
                            description: >-
                              Picks the rules of an HTTPRoute that have a match with all that one of these
                              states.
                            properties:
                              hostnames:
                                description: Only on these of the route's hostnames.
                                items:
                                  type: string
                                type: array
                              matches:
                                description: As in an HTTPRoute. With none, every rule.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                            type: object
                          type: array
                        uma:
                          description: The resources that a UMA server has for the request's path.
                          properties:
                            credentialsRef:
                              description: A Secret in the policy's namespace with clientID and clientSecret.
                              properties:
                                name:
                                  description: The Secret's name.
                                  type: string
                              required:
                              - name
                              type: object
                            endpoint:
                              description: The server's issuer, under which its discovery document is.
                              type: string
                            timeout:
                              description: In milliseconds, up to 10000. The default is 5000.
                              minimum: 0
                              type: integer
                          required:
                          - endpoint
                          - credentialsRef
                          type: object
                        userInfo:
                          description: What an OpenID Connect provider says of the caller's token.
                          properties:
                            identitySource:
                              description: An authentication rule of this policy that has an `issuerUrl`.
                              type: string
                            timeout:
                              description: In milliseconds, up to 10000. The default is 5000.
                              minimum: 0
                              type: integer
                            userInfoUrl:
                              description: The endpoint itself, which gets the request's bearer token.
                              type: string
                          type: object
                        when:
                          description: The rule applies only to requests that meet all of these.
                          items:
                            description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                            properties:
                              all:
                                description: Conditions that must all hold.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              any:
                                description: Conditions of which one must hold.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              operator:
                                description: How to compare the selector's value.
                                enum:
                                - eq
                                - neq
                                - incl
                                - excl
                                - matches
                                - startswith
                                - endswith
                                type: string
                              patternRef:
                                description: The name of an entry of `patterns`.
                                type: string
                              predicate:
                                description: A CEL expression that must be true.
                                type: string
                              selector:
                                description: A path to the value to compare, such as auth.identity.group.
                                type: string
                              value:
                                description: The text to compare with.
                                type: string
                            type: object
                          type: array
                      type: object
                    description: >-
                      What to fetch about the caller, as `auth.metadata.<name>`. One that fails is
                      absent.
                    type: object
                  response:
                    description: What the backend and a refused caller are told.
                    properties:
                      protectedResource:
                        description: >-
                          Serves the route's OAuth metadata (RFC 9728), and names it in each 401, as
                          MCP's clients expect.
                        properties:
                          authorizationServers:
                            description: >-
                              The URLs of the servers that issue its tokens. The default is the `issuerUrl`
                              of each `jwt` rule.
                            items:
                              type: string
                            type: array
                          resource:
                            description: The resource's URL. The default is the one that the client has used.
                            type: string
                          scopes:
                            description: The scopes that a client should ask for.
                            items:
                              type: string
                            type: array
                        type: object
                      success:
                        description: What is passed on when the request is admitted.
                        properties:
                          filters:
                            additionalProperties:
                              description: One of `plain`, `json`, `wristband` or `secretRef`.
                              properties:
                                cache:
                                  description: For a rule that calls another service.
                                  properties:
                                    key:
                                      description: >-
                                        Requests with the same value and credential share an answer. By default only
                                        those with the same question do.
                                      properties:
                                        expression:
                                          description: A CEL expression.
                                          type: string
                                        selector:
                                          description: A path such as auth.identity.sub, or text with such paths in braces.
                                          type: string
                                        value:
                                          description: A constant.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                    ttl:
                                      description: For how many seconds, up to 3600. The default is 60, or 10 without `cache`.
                                      minimum: 0
                                      type: integer
                                  type: object
                                json:
                                  description: An object.
                                  properties:
                                    properties:
                                      additionalProperties:
                                        description: "A value: `expression`, else `selector`, else `value`."
                                        properties:
                                          expression:
                                            description: A CEL expression.
                                            type: string
                                          selector:
                                            description: A path such as auth.identity.sub, or text with such paths in braces.
                                            type: string
                                          value:
                                            description: A constant.
                                            x-kubernetes-preserve-unknown-fields: true
                                        type: object
                                      description: The object's properties. One that has no value is left out.
                                      type: object
                                  required:
                                  - properties
                                  type: object
                                key:
                                  description: The name to use in place of the entry's own.
                                  type: string
                                metrics:
                                  description: "Has no effect: verdicts are always counted."
                                  type: boolean
                                plain:
                                  description: One value. In a header, a list is joined by commas.
                                  properties:
                                    expression:
                                      description: A CEL expression.
                                      type: string
                                    selector:
                                      description: A path such as auth.identity.sub, or text with such paths in braces.
                                      type: string
                                    value:
                                      description: A constant.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                priority:
                                  description: Lower runs first.
                                  type: integer
                                routeSelectors:
                                  description: The rule applies only to these rules of the HTTPRoute.
                                  items:
                                    description: >-
                                      Picks the rules of an HTTPRoute that have a match with all that one of these
                                      states.
                                    properties:
                                      hostnames:
                                        description: Only on these of the route's hostnames.
                                        items:
                                          type: string
                                        type: array
                                      matches:
                                        description: As in an HTTPRoute. With none, every rule.
                                        items:
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        type: array
                                    type: object
                                  type: array
                                secretRef:
                                  description: "For a header only: a value that no config, log or expression ever has."
                                  properties:
                                    key:
                                      description: The entry in it.
                                      type: string
                                    name:
                                      description: A Secret in the policy's namespace.
                                      type: string
                                    namespaces:
                                      description: >-
                                        Further namespaces whose routes get the header, beside the policy's own and
                                        those of its Tenant.
                                      items:
                                        type: string
                                      type: array
                                    prefix:
                                      description: Text to put before the value, such as "Bearer ".
                                      type: string
                                  required:
                                  - name
                                  - key
                                  type: object
                                when:
                                  description: The rule applies only to requests that meet all of these.
                                  items:
                                    description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                                    properties:
                                      all:
                                        description: Conditions that must all hold.
                                        items:
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        type: array
                                      any:
                                        description: Conditions of which one must hold.
                                        items:
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        type: array
                                      operator:
                                        description: How to compare the selector's value.
                                        enum:
                                        - eq
                                        - neq
                                        - incl
                                        - excl
                                        - matches
                                        - startswith
                                        - endswith
                                        type: string
                                      patternRef:
                                        description: The name of an entry of `patterns`.
                                        type: string
                                      predicate:
                                        description: A CEL expression that must be true.
                                        type: string
                                      selector:
                                        description: A path to the value to compare, such as auth.identity.group.
                                        type: string
                                      value:
                                        description: The text to compare with.
                                        type: string
                                    type: object
                                  type: array
                                wristband:
                                  description: A JWT that the hub signs.
                                  properties:
                                    customClaims:
                                      additionalProperties:
                                        description: "A value: `expression`, else `selector`, else `value`."
                                        properties:
                                          expression:
                                            description: A CEL expression.
                                            type: string
                                          selector:
                                            description: A path such as auth.identity.sub, or text with such paths in braces.
                                            type: string
                                          value:
                                            description: A constant.
                                            x-kubernetes-preserve-unknown-fields: true
                                        type: object
                                      description: Its claims beside iss, iat, exp and sub.
                                      type: object
                                    issuer:
                                      description: The token's `iss`.
                                      type: string
                                    kuadrantNamespace:
                                      description: >-
                                        Also look for those Secrets in Kuadrant's namespace, as a kuadrant.io/v1 policy
                                        does.
                                      type: boolean
                                    signingKeyRefs:
                                      description: The first signs, and all are published.
                                      items:
                                        properties:
                                          algorithm:
                                            description: What the key signs with.
                                            enum:
                                            - ES256
                                            - ES384
                                            - ES512
                                            - RS256
                                            - RS384
                                            - RS512
                                            type: string
                                          name:
                                            description: >-
                                              A Secret in the policy's namespace, whose key.pem has the private key. Its name
                                              is the token's `kid`.
                                            type: string
                                        required:
                                        - name
                                        - algorithm
                                        type: object
                                      type: array
                                    tokenDuration:
                                      description: For how many seconds it is valid. The default is 300.
                                      minimum: 0
                                      type: integer
                                  type: object
                              type: object
                            description: Values that limits read as `auth.<name>`.
                            type: object
                          headers:
                            additionalProperties:
                              description: One of `plain`, `json`, `wristband` or `secretRef`.
                              properties:
                                cache:
                                  description: For a rule that calls another service.
                                  properties:
                                    key:
                                      description: >-
                                        Requests with the same value and credential share an answer. By default only
                                        those with the same question do.
                                      properties:
                                        expression:
                                          description: A CEL expression.
                                          type: string
                                        selector:
                                          description: A path such as auth.identity.sub, or text with such paths in braces.
                                          type: string
                                        value:
                                          description: A constant.
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                    ttl:
                                      description: For how many seconds, up to 3600. The default is 60, or 10 without `cache`.
                                      minimum: 0
                                      type: integer
                                  type: object
                                json:
                                  description: An object.
                                  properties:
                                    properties:
                                      additionalProperties:
                                        description: "A value: `expression`, else `selector`, else `value`."
                                        properties:
                                          expression:
                                            description: A CEL expression.
                                            type: string
                                          selector:
                                            description: A path such as auth.identity.sub, or text with such paths in braces.
                                            type: string
                                          value:
                                            description: A constant.
                                            x-kubernetes-preserve-unknown-fields: true
                                        type: object
                                      description: The object's properties. One that has no value is left out.
                                      type: object
                                  required:
                                  - properties
                                  type: object
                                key:
                                  description: The name to use in place of the entry's own.
                                  type: string
                                metrics:
                                  description: "Has no effect: verdicts are always counted."
                                  type: boolean
                                plain:
                                  description: One value. In a header, a list is joined by commas.
                                  properties:
                                    expression:
                                      description: A CEL expression.
                                      type: string
                                    selector:
                                      description: A path such as auth.identity.sub, or text with such paths in braces.
                                      type: string
                                    value:
                                      description: A constant.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                priority:
                                  description: Lower runs first.
                                  type: integer
                                routeSelectors:
                                  description: The rule applies only to these rules of the HTTPRoute.
                                  items:
                                    description: >-
                                      Picks the rules of an HTTPRoute that have a match with all that one of these
                                      states.
                                    properties:
                                      hostnames:
                                        description: Only on these of the route's hostnames.
                                        items:
                                          type: string
                                        type: array
                                      matches:
                                        description: As in an HTTPRoute. With none, every rule.
                                        items:
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        type: array
                                    type: object
                                  type: array
                                secretRef:
                                  description: "For a header only: a value that no config, log or expression ever has."
                                  properties:
                                    key:
                                      description: The entry in it.
                                      type: string
                                    name:
                                      description: A Secret in the policy's namespace.
                                      type: string
                                    namespaces:
                                      description: >-
                                        Further namespaces whose routes get the header, beside the policy's own and
                                        those of its Tenant.
                                      items:
                                        type: string
                                      type: array
                                    prefix:
                                      description: Text to put before the value, such as "Bearer ".
                                      type: string
                                  required:
                                  - name
                                  - key
                                  type: object
                                when:
                                  description: The rule applies only to requests that meet all of these.
                                  items:
                                    description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                                    properties:
                                      all:
                                        description: Conditions that must all hold.
                                        items:
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        type: array
                                      any:
                                        description: Conditions of which one must hold.
                                        items:
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        type: array
                                      operator:
                                        description: How to compare the selector's value.
                                        enum:
                                        - eq
                                        - neq
                                        - incl
                                        - excl
                                        - matches
                                        - startswith
                                        - endswith
                                        type: string
                                      patternRef:
                                        description: The name of an entry of `patterns`.
                                        type: string
                                      predicate:
                                        description: A CEL expression that must be true.
                                        type: string
                                      selector:
                                        description: A path to the value to compare, such as auth.identity.group.
                                        type: string
                                      value:
                                        description: The text to compare with.
                                        type: string
                                    type: object
                                  type: array
                                wristband:
                                  description: A JWT that the hub signs.
                                  properties:
                                    customClaims:
                                      additionalProperties:
                                        description: "A value: `expression`, else `selector`, else `value`."
                                        properties:
                                          expression:
                                            description: A CEL expression.
                                            type: string
                                          selector:
                                            description: A path such as auth.identity.sub, or text with such paths in braces.
                                            type: string
                                          value:
                                            description: A constant.
                                            x-kubernetes-preserve-unknown-fields: true
                                        type: object
                                      description: Its claims beside iss, iat, exp and sub.
                                      type: object
                                    issuer:
                                      description: The token's `iss`.
                                      type: string
                                    kuadrantNamespace:
                                      description: >-
                                        Also look for those Secrets in Kuadrant's namespace, as a kuadrant.io/v1 policy
                                        does.
                                      type: boolean
                                    signingKeyRefs:
                                      description: The first signs, and all are published.
                                      items:
                                        properties:
                                          algorithm:
                                            description: What the key signs with.
                                            enum:
                                            - ES256
                                            - ES384
                                            - ES512
                                            - RS256
                                            - RS384
                                            - RS512
                                            type: string
                                          name:
                                            description: >-
                                              A Secret in the policy's namespace, whose key.pem has the private key. Its name
                                              is the token's `kid`.
                                            type: string
                                        required:
                                        - name
                                        - algorithm
                                        type: object
                                      type: array
                                    tokenDuration:
                                      description: For how many seconds it is valid. The default is 300.
                                      minimum: 0
                                      type: integer
                                  type: object
                              type: object
                            description: Headers for the backend, by name. The client's copies never get through.
                            type: object
                        type: object
                      unauthenticated:
                        description: Changes to the 401.
                        properties:
                          body:
                            description: The body.
                            properties:
                              expression:
                                description: A CEL expression.
                                type: string
                              selector:
                                description: A path such as auth.identity.sub, or text with such paths in braces.
                                type: string
                              value:
                                description: A constant.
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                          code:
                            description: The HTTP status.
                            maximum: 599
                            minimum: 300
                            type: integer
                          headers:
                            additionalProperties:
                              description: "A value: `expression`, else `selector`, else `value`."
                              properties:
                                expression:
                                  description: A CEL expression.
                                  type: string
                                selector:
                                  description: A path such as auth.identity.sub, or text with such paths in braces.
                                  type: string
                                value:
                                  description: A constant.
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                            description: >-
                              Headers. They replace a 401's WWW-Authenticate, and stand beside a 429's
                              Retry-After. A list sets several cookies.
                            type: object
                          message:
                            description: The reason, which goes in the x-postern-reason header.
                            properties:
                              expression:
                                description: A CEL expression.
                                type: string
                              selector:
                                description: A path such as auth.identity.sub, or text with such paths in braces.
                                type: string
                              value:
                                description: A constant.
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                        type: object
                      unauthorized:
                        description: Changes to the 403.
                        properties:
                          body:
                            description: The body.
                            properties:
                              expression:
                                description: A CEL expression.
                                type: string
                              selector:
                                description: A path such as auth.identity.sub, or text with such paths in braces.
                                type: string
                              value:
                                description: A constant.
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                          code:
                            description: The HTTP status.
                            maximum: 599
                            minimum: 300
                            type: integer
                          headers:
                            additionalProperties:
                              description: "A value: `expression`, else `selector`, else `value`."
                              properties:
                                expression:
                                  description: A CEL expression.
                                  type: string
                                selector:
                                  description: A path such as auth.identity.sub, or text with such paths in braces.
                                  type: string
                                value:
                                  description: A constant.
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                            description: >-
                              Headers. They replace a 401's WWW-Authenticate, and stand beside a 429's
                              Retry-After. A list sets several cookies.
                            type: object
                          message:
                            description: The reason, which goes in the x-postern-reason header.
                            properties:
                              expression:
                                description: A CEL expression.
                                type: string
                              selector:
                                description: A path such as auth.identity.sub, or text with such paths in braces.
                                type: string
                              value:
                                description: A constant.
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                        type: object
                    type: object
                  subject:
                    description: >-
                      Who the caller is, in logs and in usage. The default is `sub`, the API key's
                      name or the user's name.
                    properties:
                      expression:
                        description: A CEL expression.
                        type: string
                      selector:
                        description: A path such as auth.identity.sub, or text with such paths in braces.
                        type: string
                      value:
                        description: A constant.
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                type: object
              targetRef:
                description: The object that the policy applies to, in the policy's own namespace.
                properties:
                  group:
                    description: "`gateway.networking.k8s.io`; `networking.istio.io` for a VirtualService or Istio's own Gateway; empty for a Service."
                    type: string
                  kind:
                    description: Gateway, ListenerSet, HTTPRoute, GRPCRoute, VirtualService or Service.
                    enum:
                    - Gateway
                    - ListenerSet
                    - XListenerSet
                    - HTTPRoute
                    - GRPCRoute
                    - VirtualService
                    - Service
                    type: string
                  name:
                    description: The object's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                  sectionName:
                    description: >-
                      One listener, server, port, rule or route, by name. Unnamed rules answer to
                      rule-1, rule-2 and so on.
                    type: string
                required:
                - kind
                - name
                type: object
              targetRefs:
                description: Several targets.
                items:
                  description: The object that the policy applies to, in the policy's own namespace.
                  properties:
                    group:
                      description: "`gateway.networking.k8s.io`; `networking.istio.io` for a VirtualService or Istio's own Gateway; empty for a Service."
                      type: string
                    kind:
                      description: Gateway, ListenerSet, HTTPRoute, GRPCRoute, VirtualService or Service.
                      enum:
                      - Gateway
                      - ListenerSet
                      - XListenerSet
                      - HTTPRoute
                      - GRPCRoute
                      - VirtualService
                      - Service
                      type: string
                    name:
                      description: The object's name.
                      maxLength: 253
                      minLength: 1
                      type: string
                    sectionName:
                      description: >-
                        One listener, server, port, rule or route, by name. Unnamed rules answer to
                        rule-1, rule-2 and so on.
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                maxItems: 16
                type: array
              targetSelectors:
                description: Targets that are chosen by their labels.
                items:
                  description: The objects of one kind, in the policy's own namespace, that have some labels.
                  properties:
                    group:
                      description: As in `targetRef`.
                      type: string
                    kind:
                      description: As in `targetRef`.
                      enum:
                      - Gateway
                      - ListenerSet
                      - XListenerSet
                      - HTTPRoute
                      - GRPCRoute
                      - VirtualService
                      - Service
                      type: string
                    matchExpressions:
                      description: Requirements that must all hold.
                      items:
                        properties:
                          key:
                            description: The label's name.
                            type: string
                          operator:
                            description: How the label relates to the values.
                            enum:
                            - In
                            - NotIn
                            - Exists
                            - DoesNotExist
                            type: string
                          values:
                            description: For `In` and `NotIn`.
                            items:
                              type: string
                            type: array
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: Labels that must all be present, with these values.
                      type: object
                  required:
                  - kind
                  type: object
                maxItems: 16
                type: array
              when:
                description: The policy applies only to requests that meet all of these.
                items:
                  description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                  properties:
                    all:
                      description: Conditions that must all hold.
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    any:
                      description: Conditions of which one must hold.
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    operator:
                      description: How to compare the selector's value.
                      enum:
                      - eq
                      - neq
                      - incl
                      - excl
                      - matches
                      - startswith
                      - endswith
                      type: string
                    patternRef:
                      description: The name of an entry of `patterns`.
                      type: string
                    predicate:
                      description: A CEL expression that must be true.
                      type: string
                    selector:
                      description: A path to the value to compare, such as auth.identity.group.
                      type: string
                    value:
                      description: The text to compare with.
                      type: string
                  type: object
                type: array
            type: object
            x-kubernetes-validations:
            - message: "a policy has its rules in exactly one place: under defaults, under overrides, or directly in spec"
              rule: "[has(self.defaults), has(self.overrides), has(self.rules)].exists_one(present, present)"
            - message: a policy needs a targetRef, targetRefs or targetSelectors
              rule: has(self.targetRef) || has(self.targetRefs) || has(self.targetSelectors)
          status:
            description: What the controller has made of the object.
            properties:
              ancestors:
                description: The conditions for each Gateway that the policy reaches.
                items:
                  properties:
                    ancestorRef:
                      description: The Gateway.
                      properties:
                        group:
                          description: Its group.
                          type: string
                        kind:
                          description: Its kind.
                          type: string
                        name:
                          description: Its name.
                          type: string
                        namespace:
                          description: Its namespace.
                          type: string
                      type: object
                    conditions:
                      description: Whether the object is accepted and in force, and what needs attention.
                      items:
                        properties:
                          lastTransitionTime:
                            description: When the status last changed.
                            format: date-time
                            type: string
                          message:
                            description: The cause, for people.
                            type: string
                          observedGeneration:
                            description: The generation of the object that this is about.
                            format: int64
                            type: integer
                          reason:
                            description: The cause, in one word.
                            type: string
                          status:
                            description: True, False or Unknown.
                            type: string
                          type:
                            description: The condition's name.
                            type: string
                        required:
                        - type
                        - status
                        type: object
                      type: array
                      x-kubernetes-list-map-keys:
                      - type
                      x-kubernetes-list-type: map
                    controllerName:
                      description: Who wrote this entry.
                      type: string
                  type: object
                maxItems: 16
                type: array
              conditions:
                description: Whether the object is accepted and in force, and what needs attention.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    observedGeneration:
                      description: The generation of the object that this is about.
                      format: int64
                      type: integer
                    reason:
                      description: The cause, in one word.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: The condition's name.
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation of the object that this is about.
                format: int64
                type: integer
              targets:
                description: >-
                  The conditions for each of `targetRefs` and `targetSelectors`. Of over 100,
                  those that need attention come first.
                items:
                  properties:
                    conditions:
                      description: Whether the object is accepted and in force, and what needs attention.
                      items:
                        properties:
                          lastTransitionTime:
                            description: When the status last changed.
                            format: date-time
                            type: string
                          message:
                            description: The cause, for people.
                            type: string
                          observedGeneration:
                            description: The generation of the object that this is about.
                            format: int64
                            type: integer
                          reason:
                            description: The cause, in one word.
                            type: string
                          status:
                            description: True, False or Unknown.
                            type: string
                          type:
                            description: The condition's name.
                            type: string
                        required:
                        - type
                        - status
                        type: object
                      type: array
                      x-kubernetes-list-map-keys:
                      - type
                      x-kubernetes-list-type: map
                    controllerName:
                      description: Who wrote this entry.
                      type: string
                    targetRef:
                      description: The target.
                      properties:
                        group:
                          description: Its group.
                          type: string
                        kind:
                          description: Its kind.
                          type: string
                        name:
                          description: Its name.
                          type: string
                        sectionName:
                          description: Its section.
                          type: string
                      type: object
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    gateway.networking.k8s.io/policy: Inherited
  name: isolationpolicies.postern.dev
spec:
  group: postern.dev
  names:
    categories:
    - postern
    kind: IsolationPolicy
    plural: isolationpolicies
    shortNames:
    - piso
    singular: isolationpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.targetRef.kind
      name: Kind
      type: string
    - jsonPath: .spec.targetRef.name
      name: Target
      type: string
    - jsonPath: .status.conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.conditions[?(@.type=="Enforced")].status
      name: Enforced
      type: string
    - jsonPath: .status.conditions[?(@.type=="Warning")].reason
      name: Warning
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Keeps callers to the routes of their own tenant.
        properties:
          spec:
            description: The policy. Rules that stand directly here are atomic defaults.
            properties:
              allow:
                description: Callers that pass whatever their tenant.
                properties:
                  cidrs:
                    description: Callers at these addresses, identified or not.
                    items:
                      type: string
                    type: array
                  namespaces:
                    description: Callers in these namespaces.
                    items:
                      type: string
                    type: array
                  tenants:
                    description: Callers in these Tenants.
                    items:
                      type: string
                    type: array
                type: object
              allowPreflight:
                description: The policy does not apply to CORS preflight requests.
                type: boolean
              defaults:
                description: Rules that more specific policies may replace.
                properties:
                  allow:
                    description: Callers that pass whatever their tenant.
                    properties:
                      cidrs:
                        description: Callers at these addresses, identified or not.
                        items:
                          type: string
                        type: array
                      namespaces:
                        description: Callers in these namespaces.
                        items:
                          type: string
                        type: array
                      tenants:
                        description: Callers in these Tenants.
                        items:
                          type: string
                        type: array
                    type: object
                  identify:
                    description: >-
                      Ways to learn the caller's namespace, in order. A caller that none of them
                      identifies gets 403.
                    items:
                      description: One of `mtls`, `podAddress` or `expression`.
                      properties:
                        expression:
                          description: A CEL expression that gives the namespace, usually from a verified token.
                          type: string
                        mtls:
                          description: From the SPIFFE ID in the client's certificate, or a waypoint's peer principal.
                          properties:
                            trustDomain:
                              description: The trust domain that the ID must be in. The default is cluster.local.
                              type: string
                          type: object
                        podAddress:
                          description: From the pod that has the address that the connection comes from.
                          type: object
                      type: object
                    type: array
                  strategy:
                    description: "How this policy meets more specific ones: as a whole (atomic, the default), or rule by rule (merge)."
                    enum:
                    - atomic
                    - merge
                    type: string
                  when:
                    description: The policy applies only to requests that meet all of these.
                    items:
                      description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                      properties:
                        all:
                          description: Conditions that must all hold.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        any:
                          description: Conditions of which one must hold.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        operator:
                          description: How to compare the selector's value.
                          enum:
                          - eq
                          - neq
                          - incl
                          - excl
                          - matches
                          - startswith
                          - endswith
                          type: string
                        patternRef:
                          description: The name of an entry of `patterns`.
                          type: string
                        predicate:
                          description: A CEL expression that must be true.
                          type: string
                        selector:
                          description: A path to the value to compare, such as auth.identity.group.
                          type: string
                        value:
                          description: The text to compare with.
                          type: string
                      type: object
                    type: array
                type: object
              identify:
                description: >-
                  Ways to learn the caller's namespace, in order. A caller that none of them
                  identifies gets 403.
                items:
                  description: One of `mtls`, `podAddress` or `expression`.
                  properties:
                    expression:
                      description: A CEL expression that gives the namespace, usually from a verified token.
                      type: string
                    mtls:
                      description: From the SPIFFE ID in the client's certificate, or a waypoint's peer principal.
                      properties:
                        trustDomain:
                          description: The trust domain that the ID must be in. The default is cluster.local.
                          type: string
                      type: object
                    podAddress:
                      description: From the pod that has the address that the connection comes from.
                      type: object
                  type: object
                type: array
              mode:
                description: "Enforce (the default), or DryRun: count and log what would be refused, and refuse nothing."
                enum:
                - Enforce
                - DryRun
                type: string
              overrides:
                description: Rules that more specific policies can neither replace nor weaken.
                properties:
                  allow:
                    description: Callers that pass whatever their tenant.
                    properties:
                      cidrs:
                        description: Callers at these addresses, identified or not.
                        items:
                          type: string
                        type: array
                      namespaces:
                        description: Callers in these namespaces.
                        items:
                          type: string
                        type: array
                      tenants:
                        description: Callers in these Tenants.
                        items:
                          type: string
                        type: array
                    type: object
                  identify:
                    description: >-
                      Ways to learn the caller's namespace, in order. A caller that none of them
                      identifies gets 403.
                    items:
                      description: One of `mtls`, `podAddress` or `expression`.
                      properties:
                        expression:
                          description: A CEL expression that gives the namespace, usually from a verified token.
                          type: string
                        mtls:
                          description: From the SPIFFE ID in the client's certificate, or a waypoint's peer principal.
                          properties:
                            trustDomain:
                              description: The trust domain that the ID must be in. The default is cluster.local.
                              type: string
                          type: object
                        podAddress:
                          description: From the pod that has the address that the connection comes from.
                          type: object
                      type: object
                    type: array
                  strategy:
                    description: "How this policy meets more specific ones: as a whole (atomic, the default), or rule by rule (merge)."
                    enum:
                    - atomic
                    - merge
                    type: string
                  when:
                    description: The policy applies only to requests that meet all of these.
                    items:
                      description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                      properties:
                        all:
                          description: Conditions that must all hold.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        any:
                          description: Conditions of which one must hold.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        operator:
                          description: How to compare the selector's value.
                          enum:
                          - eq
                          - neq
                          - incl
                          - excl
                          - matches
                          - startswith
                          - endswith
                          type: string
                        patternRef:
                          description: The name of an entry of `patterns`.
                          type: string
                        predicate:
                          description: A CEL expression that must be true.
                          type: string
                        selector:
                          description: A path to the value to compare, such as auth.identity.group.
                          type: string
                        value:
                          description: The text to compare with.
                          type: string
                      type: object
                    type: array
                type: object
              targetRef:
                description: The object that the policy applies to, in the policy's own namespace.
                properties:
                  group:
                    description: "`gateway.networking.k8s.io`; `networking.istio.io` for a VirtualService or Istio's own Gateway; empty for a Service."
                    type: string
                  kind:
                    description: Gateway, ListenerSet, HTTPRoute, GRPCRoute, VirtualService or Service.
                    enum:
                    - Gateway
                    - ListenerSet
                    - XListenerSet
                    - HTTPRoute
                    - GRPCRoute
                    - VirtualService
                    - Service
                    type: string
                  name:
                    description: The object's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                  sectionName:
                    description: >-
                      One listener, server, port, rule or route, by name. Unnamed rules answer to
                      rule-1, rule-2 and so on.
                    type: string
                required:
                - kind
                - name
                type: object
              targetRefs:
                description: Several targets.
                items:
                  description: The object that the policy applies to, in the policy's own namespace.
                  properties:
                    group:
                      description: "`gateway.networking.k8s.io`; `networking.istio.io` for a VirtualService or Istio's own Gateway; empty for a Service."
                      type: string
                    kind:
                      description: Gateway, ListenerSet, HTTPRoute, GRPCRoute, VirtualService or Service.
                      enum:
                      - Gateway
                      - ListenerSet
                      - XListenerSet
                      - HTTPRoute
                      - GRPCRoute
                      - VirtualService
                      - Service
                      type: string
                    name:
                      description: The object's name.
                      maxLength: 253
                      minLength: 1
                      type: string
                    sectionName:
                      description: >-
                        One listener, server, port, rule or route, by name. Unnamed rules answer to
                        rule-1, rule-2 and so on.
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                maxItems: 16
                type: array
              targetSelectors:
                description: Targets that are chosen by their labels.
                items:
                  description: The objects of one kind, in the policy's own namespace, that have some labels.
                  properties:
                    group:
                      description: As in `targetRef`.
                      type: string
                    kind:
                      description: As in `targetRef`.
                      enum:
                      - Gateway
                      - ListenerSet
                      - XListenerSet
                      - HTTPRoute
                      - GRPCRoute
                      - VirtualService
                      - Service
                      type: string
                    matchExpressions:
                      description: Requirements that must all hold.
                      items:
                        properties:
                          key:
                            description: The label's name.
                            type: string
                          operator:
                            description: How the label relates to the values.
                            enum:
                            - In
                            - NotIn
                            - Exists
                            - DoesNotExist
                            type: string
                          values:
                            description: For `In` and `NotIn`.
                            items:
                              type: string
                            type: array
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: Labels that must all be present, with these values.
                      type: object
                  required:
                  - kind
                  type: object
                maxItems: 16
                type: array
              when:
                description: The policy applies only to requests that meet all of these.
                items:
                  description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                  properties:
                    all:
                      description: Conditions that must all hold.
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    any:
                      description: Conditions of which one must hold.
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    operator:
                      description: How to compare the selector's value.
                      enum:
                      - eq
                      - neq
                      - incl
                      - excl
                      - matches
                      - startswith
                      - endswith
                      type: string
                    patternRef:
                      description: The name of an entry of `patterns`.
                      type: string
                    predicate:
                      description: A CEL expression that must be true.
                      type: string
                    selector:
                      description: A path to the value to compare, such as auth.identity.group.
                      type: string
                    value:
                      description: The text to compare with.
                      type: string
                  type: object
                type: array
            type: object
            x-kubernetes-validations:
            - message: "a policy has its rules in exactly one place: under defaults, under overrides, or directly in spec"
              rule: "[has(self.defaults), has(self.overrides), (has(self.identify) || has(self.allow))].exists_one(present, present)"
            - message: a policy needs a targetRef, targetRefs or targetSelectors
              rule: has(self.targetRef) || has(self.targetRefs) || has(self.targetSelectors)
          status:
            description: What the controller has made of the object.
            properties:
              ancestors:
                description: The conditions for each Gateway that the policy reaches.
                items:
                  properties:
                    ancestorRef:
                      description: The Gateway.
                      properties:
                        group:
                          description: Its group.
                          type: string
                        kind:
                          description: Its kind.
                          type: string
                        name:
                          description: Its name.
                          type: string
                        namespace:
                          description: Its namespace.
                          type: string
                      type: object
                    conditions:
                      description: Whether the object is accepted and in force, and what needs attention.
                      items:
                        properties:
                          lastTransitionTime:
                            description: When the status last changed.
                            format: date-time
                            type: string
                          message:
                            description: The cause, for people.
                            type: string
                          observedGeneration:
                            description: The generation of the object that this is about.
                            format: int64
                            type: integer
                          reason:
                            description: The cause, in one word.
                            type: string
                          status:
                            description: True, False or Unknown.
                            type: string
                          type:
                            description: The condition's name.
                            type: string
                        required:
                        - type
                        - status
                        type: object
                      type: array
                      x-kubernetes-list-map-keys:
                      - type
                      x-kubernetes-list-type: map
                    controllerName:
                      description: Who wrote this entry.
                      type: string
                  type: object
                maxItems: 16
                type: array
              conditions:
                description: Whether the object is accepted and in force, and what needs attention.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    observedGeneration:
                      description: The generation of the object that this is about.
                      format: int64
                      type: integer
                    reason:
                      description: The cause, in one word.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: The condition's name.
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation of the object that this is about.
                format: int64
                type: integer
              targets:
                description: >-
                  The conditions for each of `targetRefs` and `targetSelectors`. Of over 100,
                  those that need attention come first.
                items:
                  properties:
                    conditions:
                      description: Whether the object is accepted and in force, and what needs attention.
                      items:
                        properties:
                          lastTransitionTime:
                            description: When the status last changed.
                            format: date-time
                            type: string
                          message:
                            description: The cause, for people.
                            type: string
                          observedGeneration:
                            description: The generation of the object that this is about.
                            format: int64
                            type: integer
                          reason:
                            description: The cause, in one word.
                            type: string
                          status:
                            description: True, False or Unknown.
                            type: string
                          type:
                            description: The condition's name.
                            type: string
                        required:
                        - type
                        - status
                        type: object
                      type: array
                      x-kubernetes-list-map-keys:
                      - type
                      x-kubernetes-list-type: map
                    controllerName:
                      description: Who wrote this entry.
                      type: string
                    targetRef:
                      description: The target.
                      properties:
                        group:
                          description: Its group.
                          type: string
                        kind:
                          description: Its kind.
                          type: string
                        name:
                          description: Its name.
                          type: string
                        sectionName:
                          description: Its section.
                          type: string
                      type: object
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    gateway.networking.k8s.io/policy: Inherited
  name: ratelimitpolicies.postern.dev
spec:
  group: postern.dev
  names:
    categories:
    - postern
    kind: RateLimitPolicy
    plural: ratelimitpolicies
    shortNames:
    - plimit
    singular: ratelimitpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.targetRef.kind
      name: Kind
      type: string
    - jsonPath: .spec.targetRef.name
      name: Target
      type: string
    - jsonPath: .status.conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.conditions[?(@.type=="Enforced")].status
      name: Enforced
      type: string
    - jsonPath: .status.conditions[?(@.type=="Warning")].reason
      name: Warning
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: How often a route may be called.
        properties:
          spec:
            description: The policy. Rules that stand directly here are atomic defaults.
            properties:
              allowPreflight:
                description: The policy does not apply to CORS preflight requests.
                type: boolean
              defaults:
                description: Rules that more specific policies may replace.
                properties:
                  limits:
                    additionalProperties:
                      properties:
                        algorithm:
                          description: >-
                            Fixed (the default) opens a window with the first request. Sliding holds the
                            limit over every span of that length.
                          enum:
                          - Fixed
                          - Sliding
                          type: string
                        beforeAuth:
                          description: >-
                            Count the request even if authentication then fails. The limit cannot read
                            `auth`.
                          type: boolean
                        consistency:
                          description: >-
                            Strict (the default) never exceeds the limit. With Eventual, each proxy admits
                            its share before it tells the hub.
                          enum:
                          - Strict
                          - Eventual
                          type: string
                        cost:
                          description: "What a request counts as: a whole number, or a CEL expression. The default is 1, or in a limit on tokens usage.total."
                          x-kubernetes-int-or-string: true
                        counters:
                          description: >-
                            Each distinct tuple of these values is counted apart. Requests that lack one
                            share a bucket.
                          items:
                            description: One of these.
                            properties:
                              expression:
                                description: A CEL expression, such as auth.identity.sub or source.ip.
                                type: string
                              selector:
                                description: A selector, as in v1beta2.
                                type: string
                            type: object
                          type: array
                        inFlight:
                          description: The most requests that may be under way at once.
                          maximum: 9007199254740991
                          minimum: 0
                          type: integer
                        onOutage:
                          description: "While the hub is down: Share (the default) has each replica enforce its share; Refuse answers 503."
                          enum:
                          - Share
                          - Refuse
                          type: string
                        rates:
                          description: All must have room. With none, and no `inFlight`, the limit has no effect.
                          items:
                            properties:
                              limit:
                                description: The requests, or tokens, allowed in a window. 0 refuses all.
                                maximum: 9007199254740991
                                minimum: 0
                                type: integer
                              limitFrom:
                                description: >-
                                  A CEL expression for the caller's own limit, such as auth.identity.quota.
                                  Unless it gives a whole number, `limit` holds.
                                type: string
                              window:
                                description: >-
                                  A length such as 10s, 1m or 1h30m, which the first request opens; or day, week,
                                  month or year, which follow the calendar.
                                pattern: ^(([0-9]{1,9}(ms|s|m|h|d)){1,4}|day|week|month|year)$
                                type: string
                            required:
                            - limit
                            - window
                            type: object
                          type: array
                        routeSelectors:
                          description: The limit applies only to these rules of the HTTPRoute.
                          items:
                            description: >-
                              Picks the rules of an HTTPRoute that have a match with all that one of these
                              states.
                            properties:
                              hostnames:
                                description: Only on these of the route's hostnames.
                                items:
                                  type: string
                                type: array
                              matches:
                                description: As in an HTTPRoute. With none, every rule.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                            type: object
                          type: array
                        scope:
                          description: >-
                            Global (the default) counts across proxies, where there is a hub. Replica
                            counts in each alone.
                          enum:
                          - Global
                          - Replica
                          type: string
                        sharedBy:
                          description: >-
                            Route (the default) counts each route apart; Policy counts all of the policy's
                            routes together.
                          enum:
                          - Route
                          - Policy
                          type: string
                        timeZone:
                          description: >-
                            Where a day, week, month or year starts at midnight, such as Europe/Paris. The
                            default is UTC.
                          type: string
                        when:
                          description: >-
                            The limit applies only to requests that meet all of these. They may read
                            response.code.
                          items:
                            description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                            properties:
                              all:
                                description: Conditions that must all hold.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              any:
                                description: Conditions of which one must hold.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              operator:
                                description: How to compare the selector's value.
                                enum:
                                - eq
                                - neq
                                - incl
                                - excl
                                - matches
                                - startswith
                                - endswith
                                type: string
                              patternRef:
                                description: The name of an entry of `patterns`.
                                type: string
                              predicate:
                                description: A CEL expression that must be true.
                                type: string
                              selector:
                                description: A path to the value to compare, such as auth.identity.group.
                                type: string
                              value:
                                description: The text to compare with.
                                type: string
                            type: object
                          type: array
                      type: object
                    description: The limits, by name. A request must fit in every one that applies to it.
                    type: object
                  response:
                    description: What clients are told of these limits.
                    properties:
                      errorFormat:
                        description: >-
                          Text (the default) is a plain 429. LLM is JSON that the clients of language
                          models report at once, with no retry.
                        enum:
                        - Text
                        - LLM
                        type: string
                      limited:
                        description: Changes to the 429.
                        properties:
                          body:
                            description: The body.
                            properties:
                              expression:
                                description: A CEL expression.
                                type: string
                              selector:
                                description: A path such as auth.identity.sub, or text with such paths in braces.
                                type: string
                              value:
                                description: A constant.
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                          code:
                            description: The HTTP status.
                            maximum: 599
                            minimum: 300
                            type: integer
                          headers:
                            additionalProperties:
                              description: "A value: `expression`, else `selector`, else `value`."
                              properties:
                                expression:
                                  description: A CEL expression.
                                  type: string
                                selector:
                                  description: A path such as auth.identity.sub, or text with such paths in braces.
                                  type: string
                                value:
                                  description: A constant.
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                            description: >-
                              Headers. They replace a 401's WWW-Authenticate, and stand beside a 429's
                              Retry-After. A list sets several cookies.
                            type: object
                          message:
                            description: The reason, which goes in the x-postern-reason header.
                            properties:
                              expression:
                                description: A CEL expression.
                                type: string
                              selector:
                                description: A path such as auth.identity.sub, or text with such paths in braces.
                                type: string
                              value:
                                description: A constant.
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                        type: object
                      quotaHeaders:
                        description: |-
                          Tightest (the default) sends the x-ratelimit headers of the bucket that is closest to refusing. All adds those of
                          each window. Standard sends the IETF's RateLimit fields instead. None sends none for this policy's limits.
                        enum:
                        - Tightest
                        - All
                        - Standard
                        - None
                        type: string
                    type: object
                  strategy:
                    description: "How this policy meets more specific ones: as a whole (atomic, the default), or rule by rule (merge)."
                    enum:
                    - atomic
                    - merge
                    type: string
                  when:
                    description: The policy applies only to requests that meet all of these.
                    items:
                      description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                      properties:
                        all:
                          description: Conditions that must all hold.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        any:
                          description: Conditions of which one must hold.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        operator:
                          description: How to compare the selector's value.
                          enum:
                          - eq
                          - neq
                          - incl
                          - excl
                          - matches
                          - startswith
                          - endswith
                          type: string
                        patternRef:
                          description: The name of an entry of `patterns`.
                          type: string
                        predicate:
                          description: A CEL expression that must be true.
                          type: string
                        selector:
                          description: A path to the value to compare, such as auth.identity.group.
                          type: string
                        value:
                          description: The text to compare with.
                          type: string
                      type: object
                    type: array
                type: object
              limits:
                additionalProperties:
                  properties:
                    algorithm:
                      description: >-
                        Fixed (the default) opens a window with the first request. Sliding holds the
                        limit over every span of that length.
                      enum:
                      - Fixed
                      - Sliding
                      type: string
                    beforeAuth:
                      description: >-
                        Count the request even if authentication then fails. The limit cannot read
                        `auth`.
                      type: boolean
                    consistency:
                      description: >-
                        Strict (the default) never exceeds the limit. With Eventual, each proxy admits
                        its share before it tells the hub.
                      enum:
                      - Strict
                      - Eventual
                      type: string
                    cost:
                      description: "What a request counts as: a whole number, or a CEL expression. The default is 1, or in a limit on tokens usage.total."
                      x-kubernetes-int-or-string: true
                    counters:
                      description: >-
                        Each distinct tuple of these values is counted apart. Requests that lack one
                        share a bucket.
                      items:
                        description: One of these.
                        properties:
                          expression:
                            description: A CEL expression, such as auth.identity.sub or source.ip.
                            type: string
                          selector:
                            description: A selector, as in v1beta2.
                            type: string
                        type: object
                      type: array
                    inFlight:
                      description: The most requests that may be under way at once.
                      maximum: 9007199254740991
                      minimum: 0
                      type: integer
                    onOutage:
                      description: "While the hub is down: Share (the default) has each replica enforce its share; Refuse answers 503."
                      enum:
                      - Share
                      - Refuse
                      type: string
                    rates:
                      description: All must have room. With none, and no `inFlight`, the limit has no effect.
                      items:
                        properties:
                          limit:
                            description: The requests, or tokens, allowed in a window. 0 refuses all.
                            maximum: 9007199254740991
                            minimum: 0
                            type: integer
                          limitFrom:
                            description: >-
                              A CEL expression for the caller's own limit, such as auth.identity.quota.
                              Unless it gives a whole number, `limit` holds.
                            type: string
                          window:
                            description: >-
                              A length such as 10s, 1m or 1h30m, which the first request opens; or day, week,
                              month or year, which follow the calendar.
                            pattern: ^(([0-9]{1,9}(ms|s|m|h|d)){1,4}|day|week|month|year)$
                            type: string
                        required:
                        - limit
                        - window
                        type: object
                      type: array
                    routeSelectors:
                      description: The limit applies only to these rules of the HTTPRoute.
                      items:
                        description: >-
                          Picks the rules of an HTTPRoute that have a match with all that one of these
                          states.
                        properties:
                          hostnames:
                            description: Only on these of the route's hostnames.
                            items:
                              type: string
                            type: array
                          matches:
                            description: As in an HTTPRoute. With none, every rule.
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                        type: object
                      type: array
                    scope:
                      description: >-
                        Global (the default) counts across proxies, where there is a hub. Replica
                        counts in each alone.
                      enum:
                      - Global
                      - Replica
                      type: string
                    sharedBy:
                      description: >-
                        Route (the default) counts each route apart; Policy counts all of the policy's
                        routes together.
                      enum:
                      - Route
                      - Policy
                      type: string
                    timeZone:
                      description: >-
                        Where a day, week, month or year starts at midnight, such as Europe/Paris. The
                        default is UTC.
                      type: string
                    when:
                      description: >-
                        The limit applies only to requests that meet all of these. They may read
                        response.code.
                      items:
                        description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                        properties:
                          all:
                            description: Conditions that must all hold.
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          any:
                            description: Conditions of which one must hold.
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          operator:
                            description: How to compare the selector's value.
                            enum:
                            - eq
                            - neq
                            - incl
                            - excl
                            - matches
                            - startswith
                            - endswith
                            type: string
                          patternRef:
                            description: The name of an entry of `patterns`.
                            type: string
                          predicate:
                            description: A CEL expression that must be true.
                            type: string
                          selector:
                            description: A path to the value to compare, such as auth.identity.group.
                            type: string
                          value:
                            description: The text to compare with.
                            type: string
                        type: object
                      type: array
                  type: object
                description: The limits, by name. A request must fit in every one that applies to it.
                type: object
              mode:
                description: "Enforce (the default), or DryRun: count and log what would be refused, and refuse nothing."
                enum:
                - Enforce
                - DryRun
                type: string
              overrides:
                description: Rules that more specific policies can neither replace nor weaken.
                properties:
                  limits:
                    additionalProperties:
                      properties:
                        algorithm:
                          description: >-
                            Fixed (the default) opens a window with the first request. Sliding holds the
                            limit over every span of that length.
                          enum:
                          - Fixed
                          - Sliding
                          type: string
                        beforeAuth:
                          description: >-
                            Count the request even if authentication then fails. The limit cannot read
                            `auth`.
                          type: boolean
                        consistency:
                          description: >-
                            Strict (the default) never exceeds the limit. With Eventual, each proxy admits
                            its share before it tells the hub.
                          enum:
                          - Strict
                          - Eventual
                          type: string
                        cost:
                          description: "What a request counts as: a whole number, or a CEL expression. The default is 1, or in a limit on tokens usage.total."
                          x-kubernetes-int-or-string: true
                        counters:
                          description: >-
                            Each distinct tuple of these values is counted apart. Requests that lack one
                            share a bucket.
                          items:
                            description: One of these.
                            properties:
                              expression:
                                description: A CEL expression, such as auth.identity.sub or source.ip.
                                type: string
                              selector:
                                description: A selector, as in v1beta2.
                                type: string
                            type: object
                          type: array
                        inFlight:
                          description: The most requests that may be under way at once.
                          maximum: 9007199254740991
                          minimum: 0
                          type: integer
                        onOutage:
                          description: "While the hub is down: Share (the default) has each replica enforce its share; Refuse answers 503."
                          enum:
                          - Share
                          - Refuse
                          type: string
                        rates:
                          description: All must have room. With none, and no `inFlight`, the limit has no effect.
                          items:
                            properties:
                              limit:
                                description: The requests, or tokens, allowed in a window. 0 refuses all.
                                maximum: 9007199254740991
                                minimum: 0
                                type: integer
                              limitFrom:
                                description: >-
                                  A CEL expression for the caller's own limit, such as auth.identity.quota.
                                  Unless it gives a whole number, `limit` holds.
                                type: string
                              window:
                                description: >-
                                  A length such as 10s, 1m or 1h30m, which the first request opens; or day, week,
                                  month or year, which follow the calendar.
                                pattern: ^(([0-9]{1,9}(ms|s|m|h|d)){1,4}|day|week|month|year)$
                                type: string
                            required:
                            - limit
                            - window
                            type: object
                          type: array
                        routeSelectors:
                          description: The limit applies only to these rules of the HTTPRoute.
                          items:
                            description: >-
                              Picks the rules of an HTTPRoute that have a match with all that one of these
                              states.
                            properties:
                              hostnames:
                                description: Only on these of the route's hostnames.
                                items:
                                  type: string
                                type: array
                              matches:
                                description: As in an HTTPRoute. With none, every rule.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                            type: object
                          type: array
                        scope:
                          description: >-
                            Global (the default) counts across proxies, where there is a hub. Replica
                            counts in each alone.
                          enum:
                          - Global
                          - Replica
                          type: string
                        sharedBy:
                          description: >-
                            Route (the default) counts each route apart; Policy counts all of the policy's
                            routes together.
                          enum:
                          - Route
                          - Policy
                          type: string
                        timeZone:
                          description: >-
                            Where a day, week, month or year starts at midnight, such as Europe/Paris. The
                            default is UTC.
                          type: string
                        when:
                          description: >-
                            The limit applies only to requests that meet all of these. They may read
                            response.code.
                          items:
                            description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                            properties:
                              all:
                                description: Conditions that must all hold.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              any:
                                description: Conditions of which one must hold.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              operator:
                                description: How to compare the selector's value.
                                enum:
                                - eq
                                - neq
                                - incl
                                - excl
                                - matches
                                - startswith
                                - endswith
                                type: string
                              patternRef:
                                description: The name of an entry of `patterns`.
                                type: string
                              predicate:
                                description: A CEL expression that must be true.
                                type: string
                              selector:
                                description: A path to the value to compare, such as auth.identity.group.
                                type: string
                              value:
                                description: The text to compare with.
                                type: string
                            type: object
                          type: array
                      type: object
                    description: The limits, by name. A request must fit in every one that applies to it.
                    type: object
                  response:
                    description: What clients are told of these limits.
                    properties:
                      errorFormat:
                        description: >-
                          Text (the default) is a plain 429. LLM is JSON that the clients of language
                          models report at once, with no retry.
                        enum:
                        - Text
                        - LLM
                        type: string
                      limited:
                        description: Changes to the 429.
                        properties:
                          body:
                            description: The body.
                            properties:
                              expression:
                                description: A CEL expression.
                                type: string
                              selector:
                                description: A path such as auth.identity.sub, or text with such paths in braces.
                                type: string
                              value:
                                description: A constant.
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                          code:
                            description: The HTTP status.
                            maximum: 599
                            minimum: 300
                            type: integer
                          headers:
                            additionalProperties:
                              description: "A value: `expression`, else `selector`, else `value`."
                              properties:
                                expression:
                                  description: A CEL expression.
                                  type: string
                                selector:
                                  description: A path such as auth.identity.sub, or text with such paths in braces.
                                  type: string
                                value:
                                  description: A constant.
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                            description: >-
                              Headers. They replace a 401's WWW-Authenticate, and stand beside a 429's
                              Retry-After. A list sets several cookies.
                            type: object
                          message:
                            description: The reason, which goes in the x-postern-reason header.
                            properties:
                              expression:
                                description: A CEL expression.
                                type: string
                              selector:
                                description: A path such as auth.identity.sub, or text with such paths in braces.
                                type: string
                              value:
                                description: A constant.
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                        type: object
                      quotaHeaders:
                        description: |-
                          Tightest (the default) sends the x-ratelimit headers of the bucket that is closest to refusing. All adds those of
                          each window. Standard sends the IETF's RateLimit fields instead. None sends none for this policy's limits.
                        enum:
                        - Tightest
                        - All
                        - Standard
                        - None
                        type: string
                    type: object
                  strategy:
                    description: "How this policy meets more specific ones: as a whole (atomic, the default), or rule by rule (merge)."
                    enum:
                    - atomic
                    - merge
                    type: string
                  when:
                    description: The policy applies only to requests that meet all of these.
                    items:
                      description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                      properties:
                        all:
                          description: Conditions that must all hold.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        any:
                          description: Conditions of which one must hold.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        operator:
                          description: How to compare the selector's value.
                          enum:
                          - eq
                          - neq
                          - incl
                          - excl
                          - matches
                          - startswith
                          - endswith
                          type: string
                        patternRef:
                          description: The name of an entry of `patterns`.
                          type: string
                        predicate:
                          description: A CEL expression that must be true.
                          type: string
                        selector:
                          description: A path to the value to compare, such as auth.identity.group.
                          type: string
                        value:
                          description: The text to compare with.
                          type: string
                      type: object
                    type: array
                type: object
              response:
                description: What clients are told of these limits.
                properties:
                  errorFormat:
                    description: >-
                      Text (the default) is a plain 429. LLM is JSON that the clients of language
                      models report at once, with no retry.
                    enum:
                    - Text
                    - LLM
                    type: string
                  limited:
                    description: Changes to the 429.
                    properties:
                      body:
                        description: The body.
                        properties:
                          expression:
                            description: A CEL expression.
                            type: string
                          selector:
                            description: A path such as auth.identity.sub, or text with such paths in braces.
                            type: string
                          value:
                            description: A constant.
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                      code:
                        description: The HTTP status.
                        maximum: 599
                        minimum: 300
                        type: integer
                      headers:
                        additionalProperties:
                          description: "A value: `expression`, else `selector`, else `value`."
                          properties:
                            expression:
                              description: A CEL expression.
                              type: string
                            selector:
                              description: A path such as auth.identity.sub, or text with such paths in braces.
                              type: string
                            value:
                              description: A constant.
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                        description: >-
                          Headers. They replace a 401's WWW-Authenticate, and stand beside a 429's
                          Retry-After. A list sets several cookies.
                        type: object
                      message:
                        description: The reason, which goes in the x-postern-reason header.
                        properties:
                          expression:
                            description: A CEL expression.
                            type: string
                          selector:
                            description: A path such as auth.identity.sub, or text with such paths in braces.
                            type: string
                          value:
                            description: A constant.
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                    type: object
                  quotaHeaders:
                    description: |-
                      Tightest (the default) sends the x-ratelimit headers of the bucket that is closest to refusing. All adds those of
                      each window. Standard sends the IETF's RateLimit fields instead. None sends none for this policy's limits.
                    enum:
                    - Tightest
                    - All
                    - Standard
                    - None
                    type: string
                type: object
              targetRef:
                description: The object that the policy applies to, in the policy's own namespace.
                properties:
                  group:
                    description: "`gateway.networking.k8s.io`; `networking.istio.io` for a VirtualService or Istio's own Gateway; empty for a Service."
                    type: string
                  kind:
                    description: Gateway, ListenerSet, HTTPRoute, GRPCRoute, VirtualService or Service.
                    enum:
                    - Gateway
                    - ListenerSet
                    - XListenerSet
                    - HTTPRoute
                    - GRPCRoute
                    - VirtualService
                    - Service
                    type: string
                  name:
                    description: The object's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                  sectionName:
                    description: >-
                      One listener, server, port, rule or route, by name. Unnamed rules answer to
                      rule-1, rule-2 and so on.
                    type: string
                required:
                - kind
                - name
                type: object
              targetRefs:
                description: Several targets.
                items:
                  description: The object that the policy applies to, in the policy's own namespace.
                  properties:
                    group:
                      description: "`gateway.networking.k8s.io`; `networking.istio.io` for a VirtualService or Istio's own Gateway; empty for a Service."
                      type: string
                    kind:
                      description: Gateway, ListenerSet, HTTPRoute, GRPCRoute, VirtualService or Service.
                      enum:
                      - Gateway
                      - ListenerSet
                      - XListenerSet
                      - HTTPRoute
                      - GRPCRoute
                      - VirtualService
                      - Service
                      type: string
                    name:
                      description: The object's name.
                      maxLength: 253
                      minLength: 1
                      type: string
                    sectionName:
                      description: >-
                        One listener, server, port, rule or route, by name. Unnamed rules answer to
                        rule-1, rule-2 and so on.
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                maxItems: 16
                type: array
              targetSelectors:
                description: Targets that are chosen by their labels.
                items:
                  description: The objects of one kind, in the policy's own namespace, that have some labels.
                  properties:
                    group:
                      description: As in `targetRef`.
                      type: string
                    kind:
                      description: As in `targetRef`.
                      enum:
                      - Gateway
                      - ListenerSet
                      - XListenerSet
                      - HTTPRoute
                      - GRPCRoute
                      - VirtualService
                      - Service
                      type: string
                    matchExpressions:
                      description: Requirements that must all hold.
                      items:
                        properties:
                          key:
                            description: The label's name.
                            type: string
                          operator:
                            description: How the label relates to the values.
                            enum:
                            - In
                            - NotIn
                            - Exists
                            - DoesNotExist
                            type: string
                          values:
                            description: For `In` and `NotIn`.
                            items:
                              type: string
                            type: array
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: Labels that must all be present, with these values.
                      type: object
                  required:
                  - kind
                  type: object
                maxItems: 16
                type: array
              when:
                description: The policy applies only to requests that meet all of these.
                items:
                  description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                  properties:
                    all:
                      description: Conditions that must all hold.
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    any:
                      description: Conditions of which one must hold.
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    operator:
                      description: How to compare the selector's value.
                      enum:
                      - eq
                      - neq
                      - incl
                      - excl
                      - matches
                      - startswith
                      - endswith
                      type: string
                    patternRef:
                      description: The name of an entry of `patterns`.
                      type: string
                    predicate:
                      description: A CEL expression that must be true.
                      type: string
                    selector:
                      description: A path to the value to compare, such as auth.identity.group.
                      type: string
                    value:
                      description: The text to compare with.
                      type: string
                  type: object
                type: array
            type: object
            x-kubernetes-validations:
            - message: "a policy has its rules in exactly one place: under defaults, under overrides, or directly in spec"
              rule: "[has(self.defaults), has(self.overrides), has(self.limits)].exists_one(present, present)"
            - message: a policy needs a targetRef, targetRefs or targetSelectors
              rule: has(self.targetRef) || has(self.targetRefs) || has(self.targetSelectors)
          status:
            description: What the controller has made of the object.
            properties:
              ancestors:
                description: The conditions for each Gateway that the policy reaches.
                items:
                  properties:
                    ancestorRef:
                      description: The Gateway.
                      properties:
                        group:
                          description: Its group.
                          type: string
                        kind:
                          description: Its kind.
                          type: string
                        name:
                          description: Its name.
                          type: string
                        namespace:
                          description: Its namespace.
                          type: string
                      type: object
                    conditions:
                      description: Whether the object is accepted and in force, and what needs attention.
                      items:
                        properties:
                          lastTransitionTime:
                            description: When the status last changed.
                            format: date-time
                            type: string
                          message:
                            description: The cause, for people.
                            type: string
                          observedGeneration:
                            description: The generation of the object that this is about.
                            format: int64
                            type: integer
                          reason:
                            description: The cause, in one word.
                            type: string
                          status:
                            description: True, False or Unknown.
                            type: string
                          type:
                            description: The condition's name.
                            type: string
                        required:
                        - type
                        - status
                        type: object
                      type: array
                      x-kubernetes-list-map-keys:
                      - type
                      x-kubernetes-list-type: map
                    controllerName:
                      description: Who wrote this entry.
                      type: string
                  type: object
                maxItems: 16
                type: array
              conditions:
                description: Whether the object is accepted and in force, and what needs attention.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    observedGeneration:
                      description: The generation of the object that this is about.
                      format: int64
                      type: integer
                    reason:
                      description: The cause, in one word.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: The condition's name.
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation of the object that this is about.
                format: int64
                type: integer
              targets:
                description: >-
                  The conditions for each of `targetRefs` and `targetSelectors`. Of over 100,
                  those that need attention come first.
                items:
                  properties:
                    conditions:
                      description: Whether the object is accepted and in force, and what needs attention.
                      items:
                        properties:
                          lastTransitionTime:
                            description: When the status last changed.
                            format: date-time
                            type: string
                          message:
                            description: The cause, for people.
                            type: string
                          observedGeneration:
                            description: The generation of the object that this is about.
                            format: int64
                            type: integer
                          reason:
                            description: The cause, in one word.
                            type: string
                          status:
                            description: True, False or Unknown.
                            type: string
                          type:
                            description: The condition's name.
                            type: string
                        required:
                        - type
                        - status
                        type: object
                      type: array
                      x-kubernetes-list-map-keys:
                      - type
                      x-kubernetes-list-type: map
                    controllerName:
                      description: Who wrote this entry.
                      type: string
                    targetRef:
                      description: The target.
                      properties:
                        group:
                          description: Its group.
                          type: string
                        kind:
                          description: Its kind.
                          type: string
                        name:
                          description: Its name.
                          type: string
                        sectionName:
                          description: Its section.
                          type: string
                      type: object
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    gateway.networking.k8s.io/policy: Inherited
  name: tokenratelimitpolicies.postern.dev
spec:
  group: postern.dev
  names:
    categories:
    - postern
    kind: TokenRateLimitPolicy
    plural: tokenratelimitpolicies
    shortNames:
    - ptoken
    singular: tokenratelimitpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.targetRef.kind
      name: Kind
      type: string
    - jsonPath: .spec.targetRef.name
      name: Target
      type: string
    - jsonPath: .status.conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.conditions[?(@.type=="Enforced")].status
      name: Enforced
      type: string
    - jsonPath: .status.conditions[?(@.type=="Warning")].reason
      name: Warning
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: How many of a language model's tokens a route's callers may use.
        properties:
          spec:
            description: The policy. Rules that stand directly here are atomic defaults.
            properties:
              allowPreflight:
                description: The policy does not apply to CORS preflight requests.
                type: boolean
              dataExtraction:
                description: >-
                  Where replies say how many tokens they used, for a provider that Postern does
                  not know.
                properties:
                  response:
                    description: What is read of the reply's body.
                    properties:
                      totalTokens:
                        description: JSON pointers. The first that finds a number gives the total.
                        items:
                          type: string
                        type: array
                    type: object
                type: object
              defaults:
                description: Rules that more specific policies may replace.
                properties:
                  dataExtraction:
                    description: >-
                      Where replies say how many tokens they used, for a provider that Postern does
                      not know.
                    properties:
                      response:
                        description: What is read of the reply's body.
                        properties:
                          totalTokens:
                            description: JSON pointers. The first that finds a number gives the total.
                            items:
                              type: string
                            type: array
                        type: object
                    type: object
                  limits:
                    additionalProperties:
                      properties:
                        algorithm:
                          description: >-
                            Fixed (the default) opens a window with the first request. Sliding holds the
                            limit over every span of that length.
                          enum:
                          - Fixed
                          - Sliding
                          type: string
                        consistency:
                          description: >-
                            Strict (the default) never exceeds the limit. With Eventual, each proxy admits
                            its share before it tells the hub.
                          enum:
                          - Strict
                          - Eventual
                          type: string
                        cost:
                          description: "What a request counts as: a whole number, or a CEL expression. The default is 1, or in a limit on tokens usage.total."
                          x-kubernetes-int-or-string: true
                        counters:
                          description: >-
                            Each distinct tuple of these values is counted apart. Requests that lack one
                            share a bucket.
                          items:
                            description: One of these.
                            properties:
                              expression:
                                description: A CEL expression, such as auth.identity.sub or source.ip.
                                type: string
                              selector:
                                description: A selector, as in v1beta2.
                                type: string
                            type: object
                          type: array
                        onOutage:
                          description: "While the hub is down: Share (the default) has each replica enforce its share; Refuse answers 503."
                          enum:
                          - Share
                          - Refuse
                          type: string
                        rates:
                          description: All must have room. With none, and no `inFlight`, the limit has no effect.
                          items:
                            properties:
                              limit:
                                description: The requests, or tokens, allowed in a window. 0 refuses all.
                                maximum: 9007199254740991
                                minimum: 0
                                type: integer
                              limitFrom:
                                description: >-
                                  A CEL expression for the caller's own limit, such as auth.identity.quota.
                                  Unless it gives a whole number, `limit` holds.
                                type: string
                              window:
                                description: >-
                                  A length such as 10s, 1m or 1h30m, which the first request opens; or day, week,
                                  month or year, which follow the calendar.
                                pattern: ^(([0-9]{1,9}(ms|s|m|h|d)){1,4}|day|week|month|year)$
                                type: string
                            required:
                            - limit
                            - window
                            type: object
                          type: array
                        reservation:
                          description: What a request holds of the limit until its reply ends.
                          properties:
                            amount:
                              description: >-
                                A whole number, or a CEL expression such as requestBodyJSON('/max_tokens'). The
                                default is 1.
                              x-kubernetes-int-or-string: true
                            ttl:
                              description: "Has no effect: a reservation ends with its request."
                              type: string
                          type: object
                        routeSelectors:
                          description: The limit applies only to these rules of the HTTPRoute.
                          items:
                            description: >-
                              Picks the rules of an HTTPRoute that have a match with all that one of these
                              states.
                            properties:
                              hostnames:
                                description: Only on these of the route's hostnames.
                                items:
                                  type: string
                                type: array
                              matches:
                                description: As in an HTTPRoute. With none, every rule.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                            type: object
                          type: array
                        scope:
                          description: >-
                            Global (the default) counts across proxies, where there is a hub. Replica
                            counts in each alone.
                          enum:
                          - Global
                          - Replica
                          type: string
                        sharedBy:
                          description: >-
                            Route (the default) counts each route apart; Policy counts all of the policy's
                            routes together.
                          enum:
                          - Route
                          - Policy
                          type: string
                        timeZone:
                          description: >-
                            Where a day, week, month or year starts at midnight, such as Europe/Paris. The
                            default is UTC.
                          type: string
                        usage:
                          description: How a reply's tokens are read.
                          properties:
                            askInStreams:
                              description: >-
                                Make a request for a stream of completions ask for its usage. The default is
                                true.
                              type: boolean
                            pointers:
                              description: >-
                                JSON pointers to the numbers to add up. By default they are where the known
                                providers put them.
                              items:
                                type: string
                              type: array
                            whenMissing:
                              description: >-
                                The fewest tokens that a reply is taken to have used, if they cannot be read.
                                The default is 100.
                              minimum: 1
                              type: integer
                          type: object
                        when:
                          description: >-
                            The limit applies only to requests that meet all of these. They may read
                            response.code.
                          items:
                            description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                            properties:
                              all:
                                description: Conditions that must all hold.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              any:
                                description: Conditions of which one must hold.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              operator:
                                description: How to compare the selector's value.
                                enum:
                                - eq
                                - neq
                                - incl
                                - excl
                                - matches
                                - startswith
                                - endswith
                                type: string
                              patternRef:
                                description: The name of an entry of `patterns`.
                                type: string
                              predicate:
                                description: A CEL expression that must be true.
                                type: string
                              selector:
                                description: A path to the value to compare, such as auth.identity.group.
                                type: string
                              value:
                                description: The text to compare with.
                                type: string
                            type: object
                          type: array
                      type: object
                    description: The limits, by name. A request must fit in every one that applies to it.
                    type: object
                  response:
                    description: What clients are told of these limits.
                    properties:
                      errorFormat:
                        description: >-
                          Text (the default) is a plain 429. LLM is JSON that the clients of language
                          models report at once, with no retry.
                        enum:
                        - Text
                        - LLM
                        type: string
                      limited:
                        description: Changes to the 429.
                        properties:
                          body:
                            description: The body.
                            properties:
                              expression:
                                description: A CEL expression.
                                type: string
                              selector:
                                description: A path such as auth.identity.sub, or text with such paths in braces.
                                type: string
                              value:
                                description: A constant.
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                          code:
                            description: The HTTP status.
                            maximum: 599
                            minimum: 300
                            type: integer
                          headers:
                            additionalProperties:
                              description: "A value: `expression`, else `selector`, else `value`."
                              properties:
                                expression:
                                  description: A CEL expression.
                                  type: string
                                selector:
                                  description: A path such as auth.identity.sub, or text with such paths in braces.
                                  type: string
                                value:
                                  description: A constant.
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                            description: >-
                              Headers. They replace a 401's WWW-Authenticate, and stand beside a 429's
                              Retry-After. A list sets several cookies.
                            type: object
                          message:
                            description: The reason, which goes in the x-postern-reason header.
                            properties:
                              expression:
                                description: A CEL expression.
                                type: string
                              selector:
                                description: A path such as auth.identity.sub, or text with such paths in braces.
                                type: string
                              value:
                                description: A constant.
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                        type: object
                      quotaHeaders:
                        description: |-
                          Tightest (the default) sends the x-ratelimit headers of the bucket that is closest to refusing. All adds those of
                          each window. Standard sends the IETF's RateLimit fields instead. None sends none for this policy's limits.
                        enum:
                        - Tightest
                        - All
                        - Standard
                        - None
                        type: string
                    type: object
                  strategy:
                    description: "How this policy meets more specific ones: as a whole (atomic, the default), or rule by rule (merge)."
                    enum:
                    - atomic
                    - merge
                    type: string
                  when:
                    description: The policy applies only to requests that meet all of these.
                    items:
                      description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                      properties:
                        all:
                          description: Conditions that must all hold.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        any:
                          description: Conditions of which one must hold.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        operator:
                          description: How to compare the selector's value.
                          enum:
                          - eq
                          - neq
                          - incl
                          - excl
                          - matches
                          - startswith
                          - endswith
                          type: string
                        patternRef:
                          description: The name of an entry of `patterns`.
                          type: string
                        predicate:
                          description: A CEL expression that must be true.
                          type: string
                        selector:
                          description: A path to the value to compare, such as auth.identity.group.
                          type: string
                        value:
                          description: The text to compare with.
                          type: string
                      type: object
                    type: array
                type: object
              limits:
                additionalProperties:
                  properties:
                    algorithm:
                      description: >-
                        Fixed (the default) opens a window with the first request. Sliding holds the
                        limit over every span of that length.
                      enum:
                      - Fixed
                      - Sliding
                      type: string
                    consistency:
                      description: >-
                        Strict (the default) never exceeds the limit. With Eventual, each proxy admits
                        its share before it tells the hub.
                      enum:
                      - Strict
                      - Eventual
                      type: string
                    cost:
                      description: "What a request counts as: a whole number, or a CEL expression. The default is 1, or in a limit on tokens usage.total."
                      x-kubernetes-int-or-string: true
                    counters:
                      description: >-
                        Each distinct tuple of these values is counted apart. Requests that lack one
                        share a bucket.
                      items:
                        description: One of these.
                        properties:
                          expression:
                            description: A CEL expression, such as auth.identity.sub or source.ip.
                            type: string
                          selector:
                            description: A selector, as in v1beta2.
                            type: string
                        type: object
                      type: array
                    onOutage:
                      description: "While the hub is down: Share (the default) has each replica enforce its share; Refuse answers 503."
                      enum:
                      - Share
                      - Refuse
                      type: string
                    rates:
                      description: All must have room. With none, and no `inFlight`, the limit has no effect.
                      items:
                        properties:
                          limit:
                            description: The requests, or tokens, allowed in a window. 0 refuses all.
                            maximum: 9007199254740991
                            minimum: 0
                            type: integer
                          limitFrom:
                            description: >-
                              A CEL expression for the caller's own limit, such as auth.identity.quota.
                              Unless it gives a whole number, `limit` holds.
                            type: string
                          window:
                            description: >-
                              A length such as 10s, 1m or 1h30m, which the first request opens; or day, week,
                              month or year, which follow the calendar.
                            pattern: ^(([0-9]{1,9}(ms|s|m|h|d)){1,4}|day|week|month|year)$
                            type: string
                        required:
                        - limit
                        - window
                        type: object
                      type: array
                    reservation:
                      description: What a request holds of the limit until its reply ends.
                      properties:
                        amount:
                          description: >-
                            A whole number, or a CEL expression such as requestBodyJSON('/max_tokens'). The
                            default is 1.
                          x-kubernetes-int-or-string: true
                        ttl:
                          description: "Has no effect: a reservation ends with its request."
                          type: string
                      type: object
                    routeSelectors:
                      description: The limit applies only to these rules of the HTTPRoute.
                      items:
                        description: >-
                          Picks the rules of an HTTPRoute that have a match with all that one of these
                          states.
                        properties:
                          hostnames:
                            description: Only on these of the route's hostnames.
                            items:
                              type: string
                            type: array
                          matches:
                            description: As in an HTTPRoute. With none, every rule.
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                        type: object
                      type: array
                    scope:
                      description: >-
                        Global (the default) counts across proxies, where there is a hub. Replica
                        counts in each alone.
                      enum:
                      - Global
                      - Replica
                      type: string
                    sharedBy:
                      description: >-
                        Route (the default) counts each route apart; Policy counts all of the policy's
                        routes together.
                      enum:
                      - Route
                      - Policy
                      type: string
                    timeZone:
                      description: >-
                        Where a day, week, month or year starts at midnight, such as Europe/Paris. The
                        default is UTC.
                      type: string
                    usage:
                      description: How a reply's tokens are read.
                      properties:
                        askInStreams:
                          description: >-
                            Make a request for a stream of completions ask for its usage. The default is
                            true.
                          type: boolean
                        pointers:
                          description: >-
                            JSON pointers to the numbers to add up. By default they are where the known
                            providers put them.
                          items:
                            type: string
                          type: array
                        whenMissing:
                          description: >-
                            The fewest tokens that a reply is taken to have used, if they cannot be read.
                            The default is 100.
                          minimum: 1
                          type: integer
                      type: object
                    when:
                      description: >-
                        The limit applies only to requests that meet all of these. They may read
                        response.code.
                      items:
                        description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                        properties:
                          all:
                            description: Conditions that must all hold.
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          any:
                            description: Conditions of which one must hold.
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          operator:
                            description: How to compare the selector's value.
                            enum:
                            - eq
                            - neq
                            - incl
                            - excl
                            - matches
                            - startswith
                            - endswith
                            type: string
                          patternRef:
                            description: The name of an entry of `patterns`.
                            type: string
                          predicate:
                            description: A CEL expression that must be true.
                            type: string
                          selector:
                            description: A path to the value to compare, such as auth.identity.group.
                            type: string
                          value:
                            description: The text to compare with.
                            type: string
                        type: object
                      type: array
                  type: object
                description: The limits, by name. A request must fit in every one that applies to it.
                type: object
              mode:
                description: "Enforce (the default), or DryRun: count and log what would be refused, and refuse nothing."
                enum:
                - Enforce
                - DryRun
                type: string
              overrides:
                description: Rules that more specific policies can neither replace nor weaken.
                properties:
                  dataExtraction:
                    description: >-
                      Where replies say how many tokens they used, for a provider that Postern does
                      not know.
                    properties:
                      response:
                        description: What is read of the reply's body.
                        properties:
                          totalTokens:
                            description: JSON pointers. The first that finds a number gives the total.
                            items:
                              type: string
                            type: array
                        type: object
                    type: object
                  limits:
                    additionalProperties:
                      properties:
                        algorithm:
                          description: >-
                            Fixed (the default) opens a window with the first request. Sliding holds the
                            limit over every span of that length.
                          enum:
                          - Fixed
                          - Sliding
                          type: string
                        consistency:
                          description: >-
                            Strict (the default) never exceeds the limit. With Eventual, each proxy admits
                            its share before it tells the hub.
                          enum:
                          - Strict
                          - Eventual
                          type: string
                        cost:
                          description: "What a request counts as: a whole number, or a CEL expression. The default is 1, or in a limit on tokens usage.total."
                          x-kubernetes-int-or-string: true
                        counters:
                          description: >-
                            Each distinct tuple of these values is counted apart. Requests that lack one
                            share a bucket.
                          items:
                            description: One of these.
                            properties:
                              expression:
                                description: A CEL expression, such as auth.identity.sub or source.ip.
                                type: string
                              selector:
                                description: A selector, as in v1beta2.
                                type: string
                            type: object
                          type: array
                        onOutage:
                          description: "While the hub is down: Share (the default) has each replica enforce its share; Refuse answers 503."
                          enum:
                          - Share
                          - Refuse
                          type: string
                        rates:
                          description: All must have room. With none, and no `inFlight`, the limit has no effect.
                          items:
                            properties:
                              limit:
                                description: The requests, or tokens, allowed in a window. 0 refuses all.
                                maximum: 9007199254740991
                                minimum: 0
                                type: integer
                              limitFrom:
                                description: >-
                                  A CEL expression for the caller's own limit, such as auth.identity.quota.
                                  Unless it gives a whole number, `limit` holds.
                                type: string
                              window:
                                description: >-
                                  A length such as 10s, 1m or 1h30m, which the first request opens; or day, week,
                                  month or year, which follow the calendar.
                                pattern: ^(([0-9]{1,9}(ms|s|m|h|d)){1,4}|day|week|month|year)$
                                type: string
                            required:
                            - limit
                            - window
                            type: object
                          type: array
                        reservation:
                          description: What a request holds of the limit until its reply ends.
                          properties:
                            amount:
                              description: >-
                                A whole number, or a CEL expression such as requestBodyJSON('/max_tokens'). The
                                default is 1.
                              x-kubernetes-int-or-string: true
                            ttl:
                              description: "Has no effect: a reservation ends with its request."
                              type: string
                          type: object
                        routeSelectors:
                          description: The limit applies only to these rules of the HTTPRoute.
                          items:
                            description: >-
                              Picks the rules of an HTTPRoute that have a match with all that one of these
                              states.
                            properties:
                              hostnames:
                                description: Only on these of the route's hostnames.
                                items:
                                  type: string
                                type: array
                              matches:
                                description: As in an HTTPRoute. With none, every rule.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                            type: object
                          type: array
                        scope:
                          description: >-
                            Global (the default) counts across proxies, where there is a hub. Replica
                            counts in each alone.
                          enum:
                          - Global
                          - Replica
                          type: string
                        sharedBy:
                          description: >-
                            Route (the default) counts each route apart; Policy counts all of the policy's
                            routes together.
                          enum:
                          - Route
                          - Policy
                          type: string
                        timeZone:
                          description: >-
                            Where a day, week, month or year starts at midnight, such as Europe/Paris. The
                            default is UTC.
                          type: string
                        usage:
                          description: How a reply's tokens are read.
                          properties:
                            askInStreams:
                              description: >-
                                Make a request for a stream of completions ask for its usage. The default is
                                true.
                              type: boolean
                            pointers:
                              description: >-
                                JSON pointers to the numbers to add up. By default they are where the known
                                providers put them.
                              items:
                                type: string
                              type: array
                            whenMissing:
                              description: >-
                                The fewest tokens that a reply is taken to have used, if they cannot be read.
                                The default is 100.
                              minimum: 1
                              type: integer
                          type: object
                        when:
                          description: >-
                            The limit applies only to requests that meet all of these. They may read
                            response.code.
                          items:
                            description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                            properties:
                              all:
                                description: Conditions that must all hold.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              any:
                                description: Conditions of which one must hold.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              operator:
                                description: How to compare the selector's value.
                                enum:
                                - eq
                                - neq
                                - incl
                                - excl
                                - matches
                                - startswith
                                - endswith
                                type: string
                              patternRef:
                                description: The name of an entry of `patterns`.
                                type: string
                              predicate:
                                description: A CEL expression that must be true.
                                type: string
                              selector:
                                description: A path to the value to compare, such as auth.identity.group.
                                type: string
                              value:
                                description: The text to compare with.
                                type: string
                            type: object
                          type: array
                      type: object
                    description: The limits, by name. A request must fit in every one that applies to it.
                    type: object
                  response:
                    description: What clients are told of these limits.
                    properties:
                      errorFormat:
                        description: >-
                          Text (the default) is a plain 429. LLM is JSON that the clients of language
                          models report at once, with no retry.
                        enum:
                        - Text
                        - LLM
                        type: string
                      limited:
                        description: Changes to the 429.
                        properties:
                          body:
                            description: The body.
                            properties:
                              expression:
                                description: A CEL expression.
                                type: string
                              selector:
                                description: A path such as auth.identity.sub, or text with such paths in braces.
                                type: string
                              value:
                                description: A constant.
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                          code:
                            description: The HTTP status.
                            maximum: 599
                            minimum: 300
                            type: integer
                          headers:
                            additionalProperties:
                              description: "A value: `expression`, else `selector`, else `value`."
                              properties:
                                expression:
                                  description: A CEL expression.
                                  type: string
                                selector:
                                  description: A path such as auth.identity.sub, or text with such paths in braces.
                                  type: string
                                value:
                                  description: A constant.
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                            description: >-
                              Headers. They replace a 401's WWW-Authenticate, and stand beside a 429's
                              Retry-After. A list sets several cookies.
                            type: object
                          message:
                            description: The reason, which goes in the x-postern-reason header.
                            properties:
                              expression:
                                description: A CEL expression.
                                type: string
                              selector:
                                description: A path such as auth.identity.sub, or text with such paths in braces.
                                type: string
                              value:
                                description: A constant.
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                        type: object
                      quotaHeaders:
                        description: |-
                          Tightest (the default) sends the x-ratelimit headers of the bucket that is closest to refusing. All adds those of
                          each window. Standard sends the IETF's RateLimit fields instead. None sends none for this policy's limits.
                        enum:
                        - Tightest
                        - All
                        - Standard
                        - None
                        type: string
                    type: object
                  strategy:
                    description: "How this policy meets more specific ones: as a whole (atomic, the default), or rule by rule (merge)."
                    enum:
                    - atomic
                    - merge
                    type: string
                  when:
                    description: The policy applies only to requests that meet all of these.
                    items:
                      description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                      properties:
                        all:
                          description: Conditions that must all hold.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        any:
                          description: Conditions of which one must hold.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        operator:
                          description: How to compare the selector's value.
                          enum:
                          - eq
                          - neq
                          - incl
                          - excl
                          - matches
                          - startswith
                          - endswith
                          type: string
                        patternRef:
                          description: The name of an entry of `patterns`.
                          type: string
                        predicate:
                          description: A CEL expression that must be true.
                          type: string
                        selector:
                          description: A path to the value to compare, such as auth.identity.group.
                          type: string
                        value:
                          description: The text to compare with.
                          type: string
                      type: object
                    type: array
                type: object
              response:
                description: What clients are told of these limits.
                properties:
                  errorFormat:
                    description: >-
                      Text (the default) is a plain 429. LLM is JSON that the clients of language
                      models report at once, with no retry.
                    enum:
                    - Text
                    - LLM
                    type: string
                  limited:
                    description: Changes to the 429.
                    properties:
                      body:
                        description: The body.
                        properties:
                          expression:
                            description: A CEL expression.
                            type: string
                          selector:
                            description: A path such as auth.identity.sub, or text with such paths in braces.
                            type: string
                          value:
                            description: A constant.
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                      code:
                        description: The HTTP status.
                        maximum: 599
                        minimum: 300
                        type: integer
                      headers:
                        additionalProperties:
                          description: "A value: `expression`, else `selector`, else `value`."
                          properties:
                            expression:
                              description: A CEL expression.
                              type: string
                            selector:
                              description: A path such as auth.identity.sub, or text with such paths in braces.
                              type: string
                            value:
                              description: A constant.
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                        description: >-
                          Headers. They replace a 401's WWW-Authenticate, and stand beside a 429's
                          Retry-After. A list sets several cookies.
                        type: object
                      message:
                        description: The reason, which goes in the x-postern-reason header.
                        properties:
                          expression:
                            description: A CEL expression.
                            type: string
                          selector:
                            description: A path such as auth.identity.sub, or text with such paths in braces.
                            type: string
                          value:
                            description: A constant.
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                    type: object
                  quotaHeaders:
                    description: |-
                      Tightest (the default) sends the x-ratelimit headers of the bucket that is closest to refusing. All adds those of
                      each window. Standard sends the IETF's RateLimit fields instead. None sends none for this policy's limits.
                    enum:
                    - Tightest
                    - All
                    - Standard
                    - None
                    type: string
                type: object
              targetRef:
                description: The object that the policy applies to, in the policy's own namespace.
                properties:
                  group:
                    description: "`gateway.networking.k8s.io`; `networking.istio.io` for a VirtualService or Istio's own Gateway; empty for a Service."
                    type: string
                  kind:
                    description: Gateway, ListenerSet, HTTPRoute, GRPCRoute, VirtualService or Service.
                    enum:
                    - Gateway
                    - ListenerSet
                    - XListenerSet
                    - HTTPRoute
                    - GRPCRoute
                    - VirtualService
                    - Service
                    type: string
                  name:
                    description: The object's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                  sectionName:
                    description: >-
                      One listener, server, port, rule or route, by name. Unnamed rules answer to
                      rule-1, rule-2 and so on.
                    type: string
                required:
                - kind
                - name
                type: object
              targetRefs:
                description: Several targets.
                items:
                  description: The object that the policy applies to, in the policy's own namespace.
                  properties:
                    group:
                      description: "`gateway.networking.k8s.io`; `networking.istio.io` for a VirtualService or Istio's own Gateway; empty for a Service."
                      type: string
                    kind:
                      description: Gateway, ListenerSet, HTTPRoute, GRPCRoute, VirtualService or Service.
                      enum:
                      - Gateway
                      - ListenerSet
                      - XListenerSet
                      - HTTPRoute
                      - GRPCRoute
                      - VirtualService
                      - Service
                      type: string
                    name:
                      description: The object's name.
                      maxLength: 253
                      minLength: 1
                      type: string
                    sectionName:
                      description: >-
                        One listener, server, port, rule or route, by name. Unnamed rules answer to
                        rule-1, rule-2 and so on.
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                maxItems: 16
                type: array
              targetSelectors:
                description: Targets that are chosen by their labels.
                items:
                  description: The objects of one kind, in the policy's own namespace, that have some labels.
                  properties:
                    group:
                      description: As in `targetRef`.
                      type: string
                    kind:
                      description: As in `targetRef`.
                      enum:
                      - Gateway
                      - ListenerSet
                      - XListenerSet
                      - HTTPRoute
                      - GRPCRoute
                      - VirtualService
                      - Service
                      type: string
                    matchExpressions:
                      description: Requirements that must all hold.
                      items:
                        properties:
                          key:
                            description: The label's name.
                            type: string
                          operator:
                            description: How the label relates to the values.
                            enum:
                            - In
                            - NotIn
                            - Exists
                            - DoesNotExist
                            type: string
                          values:
                            description: For `In` and `NotIn`.
                            items:
                              type: string
                            type: array
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: Labels that must all be present, with these values.
                      type: object
                  required:
                  - kind
                  type: object
                maxItems: 16
                type: array
              when:
                description: The policy applies only to requests that meet all of these.
                items:
                  description: "A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`."
                  properties:
                    all:
                      description: Conditions that must all hold.
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    any:
                      description: Conditions of which one must hold.
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    operator:
                      description: How to compare the selector's value.
                      enum:
                      - eq
                      - neq
                      - incl
                      - excl
                      - matches
                      - startswith
                      - endswith
                      type: string
                    patternRef:
                      description: The name of an entry of `patterns`.
                      type: string
                    predicate:
                      description: A CEL expression that must be true.
                      type: string
                    selector:
                      description: A path to the value to compare, such as auth.identity.group.
                      type: string
                    value:
                      description: The text to compare with.
                      type: string
                  type: object
                type: array
            type: object
            x-kubernetes-validations:
            - message: "a policy has its rules in exactly one place: under defaults, under overrides, or directly in spec"
              rule: "[has(self.defaults), has(self.overrides), has(self.limits)].exists_one(present, present)"
            - message: a policy needs a targetRef, targetRefs or targetSelectors
              rule: has(self.targetRef) || has(self.targetRefs) || has(self.targetSelectors)
          status:
            description: What the controller has made of the object.
            properties:
              ancestors:
                description: The conditions for each Gateway that the policy reaches.
                items:
                  properties:
                    ancestorRef:
                      description: The Gateway.
                      properties:
                        group:
                          description: Its group.
                          type: string
                        kind:
                          description: Its kind.
                          type: string
                        name:
                          description: Its name.
                          type: string
                        namespace:
                          description: Its namespace.
                          type: string
                      type: object
                    conditions:
                      description: Whether the object is accepted and in force, and what needs attention.
                      items:
                        properties:
                          lastTransitionTime:
                            description: When the status last changed.
                            format: date-time
                            type: string
                          message:
                            description: The cause, for people.
                            type: string
                          observedGeneration:
                            description: The generation of the object that this is about.
                            format: int64
                            type: integer
                          reason:
                            description: The cause, in one word.
                            type: string
                          status:
                            description: True, False or Unknown.
                            type: string
                          type:
                            description: The condition's name.
                            type: string
                        required:
                        - type
                        - status
                        type: object
                      type: array
                      x-kubernetes-list-map-keys:
                      - type
                      x-kubernetes-list-type: map
                    controllerName:
                      description: Who wrote this entry.
                      type: string
                  type: object
                maxItems: 16
                type: array
              conditions:
                description: Whether the object is accepted and in force, and what needs attention.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    observedGeneration:
                      description: The generation of the object that this is about.
                      format: int64
                      type: integer
                    reason:
                      description: The cause, in one word.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: The condition's name.
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation of the object that this is about.
                format: int64
                type: integer
              targets:
                description: >-
                  The conditions for each of `targetRefs` and `targetSelectors`. Of over 100,
                  those that need attention come first.
                items:
                  properties:
                    conditions:
                      description: Whether the object is accepted and in force, and what needs attention.
                      items:
                        properties:
                          lastTransitionTime:
                            description: When the status last changed.
                            format: date-time
                            type: string
                          message:
                            description: The cause, for people.
                            type: string
                          observedGeneration:
                            description: The generation of the object that this is about.
                            format: int64
                            type: integer
                          reason:
                            description: The cause, in one word.
                            type: string
                          status:
                            description: True, False or Unknown.
                            type: string
                          type:
                            description: The condition's name.
                            type: string
                        required:
                        - type
                        - status
                        type: object
                      type: array
                      x-kubernetes-list-map-keys:
                      - type
                      x-kubernetes-list-type: map
                    controllerName:
                      description: Who wrote this entry.
                      type: string
                    targetRef:
                      description: The target.
                      properties:
                        group:
                          description: Its group.
                          type: string
                        kind:
                          description: Its kind.
                          type: string
                        name:
                          description: Its name.
                          type: string
                        sectionName:
                          description: Its section.
                          type: string
                      type: object
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tenants.postern.dev
spec:
  group: postern.dev
  names:
    categories:
    - postern
    kind: Tenant
    plural: tenants
    shortNames:
    - ptenant
    singular: tenant
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.conditions[?(@.type=="ListenersReady")].status
      name: ListenersReady
      type: string
    - jsonPath: .status.conditions[?(@.type=="NetworkPoliciesReady")].status
      name: NetworkPoliciesReady
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A group of namespaces.
        properties:
          spec:
            description: >-
              A group of namespaces that may call each other's routes. A namespace in no
              Tenant stands alone.
            properties:
              allowFrom:
                description: The Tenants that may call this one's routes.
                items:
                  type: string
                type: array
              hostnames:
                description: >-
                  Names, and patterns such as *.red.example.com, that only this Tenant's routes
                  may serve.
                items:
                  type: string
                type: array
              listeners:
                description: >-
                  Listeners for its routes alone. Those on one Gateway become the ListenerSet
                  <gateway>-<tenant> beside it.
                items:
                  properties:
                    gateway:
                      description: The Gateway to listen on.
                      properties:
                        name:
                          description: Its name.
                          type: string
                        namespace:
                          description: Its namespace.
                          type: string
                      required:
                      - namespace
                      - name
                      type: object
                    hostname:
                      description: A name or a wildcard. Without one, every name on the port.
                      type: string
                    name:
                      description: >-
                        For `sectionName`. The default is made of the protocol, the port and the
                        hostname.
                      type: string
                    port:
                      description: The Gateway's port.
                      maximum: 65535
                      minimum: 1
                      type: integer
                    tls:
                      description: Makes it an HTTPS listener.
                      properties:
                        certificateRefs:
                          description: The Secrets that hold its certificates.
                          items:
                            properties:
                              name:
                                description: The Secret's name.
                                type: string
                              namespace:
                                description: The default is the Gateway's. Another needs a ReferenceGrant to ListenerSets.
                                type: string
                            required:
                            - name
                            type: object
                          maxItems: 64
                          minItems: 1
                          type: array
                      required:
                      - certificateRefs
                      type: object
                  required:
                  - gateway
                  - port
                  type: object
                type: array
              namespaceSelector:
                description: Members, by label.
                properties:
                  matchExpressions:
                    description: Requirements that must all hold.
                    items:
                      properties:
                        key:
                          description: The label's name.
                          type: string
                        operator:
                          description: How the label relates to the values.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: For `In` and `NotIn`.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must all be present, with these values.
                    type: object
                type: object
              namespaces:
                description: Members, by name.
                items:
                  type: string
                type: array
              networkPolicy:
                description: >-
                  Keep NetworkPolicies that close its namespaces, and ports that only it listens
                  on, to other tenants' pods.
                properties:
                  sharedNamespaces:
                    description: Namespaces whose pods may also connect, such as the Gateway's and Knative's.
                    items:
                      type: string
                    type: array
                type: object
              rates:
                description: The most that all its routes together may be sent, on each Gateway.
                items:
                  properties:
                    limit:
                      description: The requests, or tokens, allowed in a window. 0 refuses all.
                      maximum: 9007199254740991
                      minimum: 0
                      type: integer
                    window:
                      description: The window's length, such as 10s, 1m or 1h30m. The first request opens it.
                      pattern: ^([0-9]{1,9}(ms|s|m|h|d)){1,4}$
                      type: string
                  required:
                  - limit
                  - window
                  type: object
                type: array
            type: object
          status:
            description: What the controller has made of the object.
            properties:
              conditions:
                description: Whether the object is accepted and in force, and what needs attention.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    observedGeneration:
                      description: The generation of the object that this is about.
                      format: int64
                      type: integer
                    reason:
                      description: The cause, in one word.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: The condition's name.
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation of the object that this is about.
                format: int64
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: apikeysets.postern.dev
spec:
  group: postern.dev
  names:
    categories:
    - postern
    kind: ApiKeySet
    plural: apikeysets
    shortNames:
    - pkeys
    singular: apikeyset
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.conditions[?(@.type=="Warning")].status
      name: Warning
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Digests of API keys. It holds no key, so it can be kept in git.
        properties:
          spec:
            description: >-
              API keys, by their digests. A policy selects the set by its labels, as it does
              a Secret.
            properties:
              keys:
                description: >-
                  The keys. An object holds about 5,000, and a selector can match any number of
                  objects.
                items:
                  description: One key.
                  properties:
                    annotations:
                      additionalProperties:
                        type: string
                      description: What policies read as `auth.identity.metadata.annotations`.
                      type: object
                    expires:
                      description: >-
                        When the key stops working, such as 2030-01-01T00:00:00Z. A date alone means
                        the start of that day in UTC.
                      type: string
                    labels:
                      additionalProperties:
                        type: string
                      description: What policies read as `auth.identity.metadata.labels`.
                      type: object
                    name:
                      description: >-
                        Who has the key. During a rotation, the old key and the new one have the same
                        name.
                      minLength: 1
                      type: string
                    sha256:
                      description: The key's SHA-256, in hex.
                      pattern: ^[0-9a-fA-F]{64}$
                      type: string
                  required:
                  - name
                  - sha256
                  type: object
                type: array
            type: object
          status:
            description: What the controller has made of the object.
            properties:
              conditions:
                description: Whether the object is accepted and in force, and what needs attention.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    observedGeneration:
                      description: The generation of the object that this is about.
                      format: int64
                      type: integer
                    reason:
                      description: The cause, in one word.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: The condition's name.
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation of the object that this is about.
                format: int64
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    gateway.networking.k8s.io/policy: Direct
  name: tlspolicies.postern.dev
spec:
  group: postern.dev
  names:
    categories:
    - postern
    kind: TLSPolicy
    plural: tlspolicies
    shortNames:
    - ptls
    singular: tlspolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.targetRef.kind
      name: Kind
      type: string
    - jsonPath: .spec.targetRef.name
      name: Target
      type: string
    - jsonPath: .status.conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.conditions[?(@.type=="Enforced")].status
      name: Enforced
      type: string
    - jsonPath: .status.conditions[?(@.type=="Warning")].reason
      name: Warning
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Has cert-manager keep a certificate for each of a Gateway's listeners.
        properties:
          spec:
            description: The policy.
            properties:
              commonName:
                description: The certificates' common name.
                type: string
              duration:
                description: How long a certificate lasts, such as 2160h.
                type: string
              issuerRef:
                description: The cert-manager issuer that signs the certificates.
                properties:
                  group:
                    description: The default is cert-manager.io.
                    type: string
                  kind:
                    description: Issuer (the default), ClusterIssuer, or the kind of an external issuer.
                    type: string
                  name:
                    description: The issuer's name. An Issuer is in the namespace of the listener's Secret.
                    type: string
                required:
                - name
                type: object
              privateKey:
                description: How the private key is made.
                properties:
                  algorithm:
                    description: The kind of key.
                    enum:
                    - RSA
                    - ECDSA
                    - Ed25519
                    type: string
                  encoding:
                    description: How the Secret holds the key.
                    enum:
                    - PKCS1
                    - PKCS8
                    type: string
                  rotationPolicy:
                    description: Whether a renewal makes a new key.
                    enum:
                    - Never
                    - Always
                    type: string
                  size:
                    description: The key's size in bits.
                    minimum: 0
                    type: integer
                type: object
              renewBefore:
                description: How long before its end a certificate is renewed.
                type: string
              revisionHistoryLimit:
                description: How many old CertificateRequests cert-manager keeps.
                type: integer
              targetRef:
                description: The object that the policy applies to, in the policy's own namespace.
                properties:
                  group:
                    description: "`gateway.networking.k8s.io`; `networking.istio.io` for a VirtualService or Istio's own Gateway; empty for a Service."
                    type: string
                  kind:
                    description: Gateway, ListenerSet, HTTPRoute, GRPCRoute, VirtualService or Service.
                    enum:
                    - Gateway
                    - ListenerSet
                    - XListenerSet
                    - HTTPRoute
                    - GRPCRoute
                    - VirtualService
                    - Service
                    type: string
                  name:
                    description: The object's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                  sectionName:
                    description: >-
                      One listener, server, port, rule or route, by name. Unnamed rules answer to
                      rule-1, rule-2 and so on.
                    type: string
                required:
                - kind
                - name
                type: object
              targetRefs:
                description: Several targets.
                items:
                  description: The object that the policy applies to, in the policy's own namespace.
                  properties:
                    group:
                      description: "`gateway.networking.k8s.io`; `networking.istio.io` for a VirtualService or Istio's own Gateway; empty for a Service."
                      type: string
                    kind:
                      description: Gateway, ListenerSet, HTTPRoute, GRPCRoute, VirtualService or Service.
                      enum:
                      - Gateway
                      - ListenerSet
                      - XListenerSet
                      - HTTPRoute
                      - GRPCRoute
                      - VirtualService
                      - Service
                      type: string
                    name:
                      description: The object's name.
                      maxLength: 253
                      minLength: 1
                      type: string
                    sectionName:
                      description: >-
                        One listener, server, port, rule or route, by name. Unnamed rules answer to
                        rule-1, rule-2 and so on.
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                maxItems: 16
                type: array
              targetSelectors:
                description: Targets that are chosen by their labels.
                items:
                  description: The objects of one kind, in the policy's own namespace, that have some labels.
                  properties:
                    group:
                      description: As in `targetRef`.
                      type: string
                    kind:
                      description: As in `targetRef`.
                      enum:
                      - Gateway
                      - ListenerSet
                      - XListenerSet
                      - HTTPRoute
                      - GRPCRoute
                      - VirtualService
                      - Service
                      type: string
                    matchExpressions:
                      description: Requirements that must all hold.
                      items:
                        properties:
                          key:
                            description: The label's name.
                            type: string
                          operator:
                            description: How the label relates to the values.
                            enum:
                            - In
                            - NotIn
                            - Exists
                            - DoesNotExist
                            type: string
                          values:
                            description: For `In` and `NotIn`.
                            items:
                              type: string
                            type: array
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: Labels that must all be present, with these values.
                      type: object
                  required:
                  - kind
                  type: object
                maxItems: 16
                type: array
              usages:
                description: >-
                  The key usages, in cert-manager's words. The default is digital signature and
                  key encipherment.
                items:
                  type: string
                type: array
            required:
            - issuerRef
            type: object
            x-kubernetes-validations:
            - message: a policy needs a targetRef, targetRefs or targetSelectors
              rule: has(self.targetRef) || has(self.targetRefs) || has(self.targetSelectors)
          status:
            description: What the controller has made of the object.
            properties:
              conditions:
                description: Whether the object is accepted and in force, and what needs attention.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    observedGeneration:
                      description: The generation of the object that this is about.
                      format: int64
                      type: integer
                    reason:
                      description: The cause, in one word.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: The condition's name.
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation of the object that this is about.
                format: int64
                type: integer
              targets:
                description: >-
                  The conditions for each of `targetRefs` and `targetSelectors`. Of over 100,
                  those that need attention come first.
                items:
                  properties:
                    conditions:
                      description: Whether the object is accepted and in force, and what needs attention.
                      items:
                        properties:
                          lastTransitionTime:
                            description: When the status last changed.
                            format: date-time
                            type: string
                          message:
                            description: The cause, for people.
                            type: string
                          observedGeneration:
                            description: The generation of the object that this is about.
                            format: int64
                            type: integer
                          reason:
                            description: The cause, in one word.
                            type: string
                          status:
                            description: True, False or Unknown.
                            type: string
                          type:
                            description: The condition's name.
                            type: string
                        required:
                        - type
                        - status
                        type: object
                      type: array
                      x-kubernetes-list-map-keys:
                      - type
                      x-kubernetes-list-type: map
                    controllerName:
                      description: Who wrote this entry.
                      type: string
                    targetRef:
                      description: The target.
                      properties:
                        group:
                          description: Its group.
                          type: string
                        kind:
                          description: Its kind.
                          type: string
                        name:
                          description: Its name.
                          type: string
                        sectionName:
                          description: Its section.
                          type: string
                      type: object
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    gateway.networking.k8s.io/policy: Direct
  name: dnspolicies.postern.dev
spec:
  group: postern.dev
  names:
    categories:
    - postern
    kind: DNSPolicy
    plural: dnspolicies
    shortNames:
    - pdns
    singular: dnspolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.targetRef.kind
      name: Kind
      type: string
    - jsonPath: .spec.targetRef.name
      name: Target
      type: string
    - jsonPath: .status.conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.conditions[?(@.type=="Enforced")].status
      name: Enforced
      type: string
    - jsonPath: .status.conditions[?(@.type=="Warning")].reason
      name: Warning
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Has external-dns lead the hostnames of a Gateway's listeners to its addresses.
        properties:
          spec:
            description: The policy.
            properties:
              delegate:
                description: "Has no effect: the records are written in this cluster."
                type: boolean
              excludeAddresses:
                description: The Gateway's addresses that get no record, as addresses, CIDRs or hostnames.
                items:
                  type: string
                type: array
              healthCheck:
                description: "Has no effect: external-dns checks no health."
                x-kubernetes-preserve-unknown-fields: true
              loadBalancing:
                description: >-
                  Shares each hostname with other Gateways, by weight and region. Only
                  external-dns's provider for Route 53 can do that.
                properties:
                  defaultGeo:
                    description: Its region also serves the clients of no other.
                    type: boolean
                  geo:
                    description: "The clients that it serves: a continent such as GEO-EU, a country such as US, or a state such as US-CA."
                    type: string
                  weight:
                    description: This Gateway's share among those of its region. The default is 120.
                    minimum: 0
                    type: integer
                type: object
              providerRefs:
                description: "Has no effect: external-dns has the provider's credentials."
                items:
                  properties:
                    name:
                      description: The Secret's name.
                      type: string
                  required:
                  - name
                  type: object
                type: array
              targetRef:
                description: The object that the policy applies to, in the policy's own namespace.
                properties:
                  group:
                    description: "`gateway.networking.k8s.io`; `networking.istio.io` for a VirtualService or Istio's own Gateway; empty for a Service."
                    type: string
                  kind:
                    description: Gateway, ListenerSet, HTTPRoute, GRPCRoute, VirtualService or Service.
                    enum:
                    - Gateway
                    - ListenerSet
                    - XListenerSet
                    - HTTPRoute
                    - GRPCRoute
                    - VirtualService
                    - Service
                    type: string
                  name:
                    description: The object's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                  sectionName:
                    description: >-
                      One listener, server, port, rule or route, by name. Unnamed rules answer to
                      rule-1, rule-2 and so on.
                    type: string
                required:
                - kind
                - name
                type: object
              targetRefs:
                description: Several targets.
                items:
                  description: The object that the policy applies to, in the policy's own namespace.
                  properties:
                    group:
                      description: "`gateway.networking.k8s.io`; `networking.istio.io` for a VirtualService or Istio's own Gateway; empty for a Service."
                      type: string
                    kind:
                      description: Gateway, ListenerSet, HTTPRoute, GRPCRoute, VirtualService or Service.
                      enum:
                      - Gateway
                      - ListenerSet
                      - XListenerSet
                      - HTTPRoute
                      - GRPCRoute
                      - VirtualService
                      - Service
                      type: string
                    name:
                      description: The object's name.
                      maxLength: 253
                      minLength: 1
                      type: string
                    sectionName:
                      description: >-
                        One listener, server, port, rule or route, by name. Unnamed rules answer to
                        rule-1, rule-2 and so on.
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                maxItems: 16
                type: array
              targetSelectors:
                description: Targets that are chosen by their labels.
                items:
                  description: The objects of one kind, in the policy's own namespace, that have some labels.
                  properties:
                    group:
                      description: As in `targetRef`.
                      type: string
                    kind:
                      description: As in `targetRef`.
                      enum:
                      - Gateway
                      - ListenerSet
                      - XListenerSet
                      - HTTPRoute
                      - GRPCRoute
                      - VirtualService
                      - Service
                      type: string
                    matchExpressions:
                      description: Requirements that must all hold.
                      items:
                        properties:
                          key:
                            description: The label's name.
                            type: string
                          operator:
                            description: How the label relates to the values.
                            enum:
                            - In
                            - NotIn
                            - Exists
                            - DoesNotExist
                            type: string
                          values:
                            description: For `In` and `NotIn`.
                            items:
                              type: string
                            type: array
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: Labels that must all be present, with these values.
                      type: object
                  required:
                  - kind
                  type: object
                maxItems: 16
                type: array
            type: object
            x-kubernetes-validations:
            - message: a policy needs a targetRef, targetRefs or targetSelectors
              rule: has(self.targetRef) || has(self.targetRefs) || has(self.targetSelectors)
          status:
            description: What the controller has made of the object.
            properties:
              conditions:
                description: Whether the object is accepted and in force, and what needs attention.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    observedGeneration:
                      description: The generation of the object that this is about.
                      format: int64
                      type: integer
                    reason:
                      description: The cause, in one word.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: The condition's name.
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation of the object that this is about.
                format: int64
                type: integer
              targets:
                description: >-
                  The conditions for each of `targetRefs` and `targetSelectors`. Of over 100,
                  those that need attention come first.
                items:
                  properties:
                    conditions:
                      description: Whether the object is accepted and in force, and what needs attention.
                      items:
                        properties:
                          lastTransitionTime:
                            description: When the status last changed.
                            format: date-time
                            type: string
                          message:
                            description: The cause, for people.
                            type: string
                          observedGeneration:
                            description: The generation of the object that this is about.
                            format: int64
                            type: integer
                          reason:
                            description: The cause, in one word.
                            type: string
                          status:
                            description: True, False or Unknown.
                            type: string
                          type:
                            description: The condition's name.
                            type: string
                        required:
                        - type
                        - status
                        type: object
                      type: array
                      x-kubernetes-list-map-keys:
                      - type
                      x-kubernetes-list-type: map
                    controllerName:
                      description: Who wrote this entry.
                      type: string
                    targetRef:
                      description: The target.
                      properties:
                        group:
                          description: Its group.
                          type: string
                        kind:
                          description: Its kind.
                          type: string
                        name:
                          description: Its name.
                          type: string
                        sectionName:
                          description: Its section.
                          type: string
                      type: object
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
