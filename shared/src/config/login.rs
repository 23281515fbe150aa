//! Logging a browser in at an OpenID provider.

use serde::{Deserialize, Serialize};

use super::{Credential, ExternalCheck, is_default};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Login {
    /// The names of its cookies start with this.
    pub cookie: String,
    /// What the hub knows the keys of the session's cookie by.
    pub keys: String,
    /// There is one for each [`LoginStep`], in their order.
    pub steps: Vec<ExternalCheck>,
    pub callback_path: String,
    pub logout_path: String,
    /// Absent: the callback's path, at the origin that the browser has used.
    #[serde(skip_serializing_if = "is_default")]
    pub redirect_url: Option<String>,
    /// Every request without a session is redirected, and not only a browser's for a page.
    #[serde(skip_serializing_if = "is_default")]
    pub redirects_all: bool,
    /// The member of the session that the backend gets, and where in the request.
    #[serde(skip_serializing_if = "is_default")]
    pub forward: Option<(String, Credential)>,
}

/// What the hub does for a login. Each is a check of its own, so that a flood of one leaves room for the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum LoginStep {
    /// Gives the provider's URL for a login, without the parameters that differ from one to the next.
    Start,
    /// Takes a code, and gives a sealed session.
    Finish,
    /// Takes a sealed session, and gives the next.
    Refresh,
    /// Takes a sealed session, and gives the URL that the browser goes to, or null.
    Logout,
}

impl LoginStep {
    pub const ALL: [Self; 4] = [Self::Start, Self::Finish, Self::Refresh, Self::Logout];
}

impl Login {
    /// Over HTTPS a prefix keeps other hosts of the same domain from setting the cookie.
    pub fn cookie_name(&self, is_https: bool) -> String {
        [if is_https { "__Host-" } else { "" }, &self.cookie].concat()
    }
}
