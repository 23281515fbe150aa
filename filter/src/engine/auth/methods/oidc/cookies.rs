//! The cookies of one login.
//!
//! | Name | Holds |
//! |---|---|
//! | `<name>-0`, `<name>-1`, … | The parts of the sealed session |
//! | `<name>-login-<state>` | What one attempt to log in needs at its callback, so that each tab has its own |

use postern_shared::config::Login;
use postern_shared::session::{COOKIE_BYTES, MAX_COOKIES};

use crate::engine::request::Request;

/// This leaves time to set up a second factor.
const ATTEMPT_LASTS: &str = "; Max-Age=1800";
const EXPIRED: &str = "; Max-Age=0";
const MAX_ATTEMPTS: usize = 6;

/// A header of the response.
pub(super) type Header = (String, String);

pub(super) struct Cookies<'a> {
    request: &'a Request<'a>,
    /// Each cookie's name starts with this.
    pub(super) name: String,
    pub(super) is_https: bool,
}

impl<'a> Cookies<'a> {
    pub(super) fn new(login: &Login, request: &'a Request<'a>) -> Self {
        // Envoy takes the header from a proxy in front only if it trusts that proxy.
        let is_https = request.pseudo(":scheme") == Some("https")
            || request.pseudo("x-forwarded-proto") == Some("https");
        Self { request, name: login.cookie_name(is_https) + "-", is_https }
    }

    /// Those that the request has, by the rest of their names. Browsers send the oldest first.
    fn sent(&self) -> Vec<(&'a str, &'a str)> {
        let mut sent = Vec::new();
        for cookie in self.request.cookies() {
            let own = str::from_utf8(cookie).ok().and_then(|cookie| cookie.strip_prefix(&self.name));
            sent.extend(own.and_then(|rest| rest.split_once('=')));
        }
        sent
    }

    fn get(&self, suffix: &str) -> Option<&'a str> {
        self.sent().into_iter().find(|(name, _)| *name == suffix).map(|(_, value)| value)
    }

    /// `Lax` sends the cookie with the provider's redirect, and with no other site's form or script.
    fn set(&self, suffix: &str, value: &str, lifetime: &str) -> Header {
        let secure = if self.is_https { "; Secure" } else { "" };
        let parts = [&self.name, suffix, "=", value, "; Path=/; HttpOnly; SameSite=Lax", secure, lifetime];
        ("set-cookie".to_owned(), parts.concat())
    }

    pub(super) fn session(&self) -> Option<String> {
        let sealed: String = (0..MAX_COOKIES).map_while(|part| self.get(&part.to_string())).collect();
        (!sealed.is_empty()).then_some(sealed)
    }

    /// An empty session ends the browser's.
    pub(super) fn set_session(&self, sealed: &str) -> Vec<Header> {
        let (mut parts, mut headers) = (sealed.as_bytes().chunks(COOKIE_BYTES), Vec::new());
        let mut follows_a_part = true;
        for suffix in (0..MAX_COOKIES).map(|part| part.to_string()) {
            let part = parts.next();
            match part {
                Some(part) => headers.push(self.set(&suffix, &String::from_utf8_lossy(part), "")),
                // Another tab may have stored a longer session meanwhile, whose next part would be read as this one's.
                None if follows_a_part || self.get(&suffix).is_some() => {
                    headers.push(self.set(&suffix, "", EXPIRED))
                }
                None => {}
            }
            follows_a_part = part.is_some();
        }
        headers
    }

    pub(super) fn attempt(&self, state: &str) -> Option<&'a str> {
        self.get(&["login-", state].concat())
    }

    /// It drops the oldest attempts, so that their cookies cannot outgrow a request's headers.
    pub(super) fn begin_attempt(&self, state: &str, value: &str) -> Vec<Header> {
        let mut headers = vec![self.set(&["login-", state].concat(), value, ATTEMPT_LASTS)];
        let newest_first = self.sent().into_iter().rev().filter(|(name, _)| name.starts_with("login-"));
        for (name, _) in newest_first.skip(MAX_ATTEMPTS - 1).take(2 * MAX_ATTEMPTS) {
            headers.push(self.set(name, "", EXPIRED));
        }
        headers
    }

    pub(super) fn end_attempt(&self, state: &str) -> Header {
        self.set(&["login-", state].concat(), "", EXPIRED)
    }
}
