//! The arguments of a login's checks. The credential is the provider's code, or a sealed session.

/// The one that the session is sealed for.
pub const HOSTNAME: &str = "hostname";
/// The SHA-256 of the key to seal with, in hex.
pub const KEY_DIGEST: &str = "key";
pub const VERIFIER: &str = "verifier";
pub const NONCE: &str = "nonce";
pub const REDIRECT_URL: &str = "redirect";
/// What the callback says of who has sent it, as in RFC 9207. It may be empty.
pub const ISSUER: &str = "issuer";
