// An OpenID provider for the example and for the tests. It takes any name and any password.
// Usage: node provider.js PORT ORIGIN..., where each origin is a gateway that may send users to it.
import { generateKeyPairSync, randomBytes } from "node:crypto";
import Provider from "oidc-provider";

const [port, ...origins] = process.argv.slice(2);
const tokenSeconds = Number(process.env.TOKEN_SECONDS ?? 300);
// Real directories have users in hundreds of groups, whose tokens do not fit in one cookie.
const extraGroups = Array.from(
  { length: Number(process.env.EXTRA_GROUPS ?? 0) },
  (_, number) => `a-project-team-${number}`,
);

/** @type {import("oidc-provider").FindAccount} */
const findAccount = (_context, name) => ({
  accountId: name,
  claims: () => ({
    sub: name,
    email: `${name}@example.com`,
    groups: [name === "admin" ? "admins" : "staff", ...extraGroups],
  }),
});

/** @type {Partial<import("oidc-provider").ClientMetadata>} */
const client = {
  redirect_uris: origins.flatMap((origin) => [`${origin}/oauth2/callback`, `${origin}/auth/callback`]),
  grant_types: ["authorization_code", "refresh_token"],
};

const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [
    { ...client, client_id: "dashboard", client_secret: "demo-client-secret" },
    { ...client, client_id: "public", token_endpoint_auth_method: "none" },
  ],
  findAccount,
  claims: { openid: ["sub"], email: ["email"], groups: ["groups"] },
  conformIdTokenClaims: false,
  cookies: { keys: [randomBytes(32).toString("hex")] },
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  features: { revocation: { enabled: true } },
  pkce: { required: () => true },
  issueRefreshToken: () => true,
  // A refresh token that is used twice then ends the session, as at the strictest providers.
  rotateRefreshToken: true,
  ttl: { AccessToken: tokenSeconds, IdToken: tokenSeconds },
});

provider.on("grant.success", (context) => console.log(`granted ${context.oidc.params?.grant_type}`));
provider.on("grant.error", (_context, error) => console.log(`refused a grant: ${error.message}`));
provider.listen(Number(port), "127.0.0.1", () => console.log("ready"));
