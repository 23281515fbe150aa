//! The URLs that a policy may name.

use url::Url;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum InvalidUrl {
    #[error("this is not a URL: {0}")]
    Syntax(url::ParseError),
    #[error("the URL is neither https nor http")]
    Scheme,
    #[error("the URL has a user name or password")]
    Credentials,
}

pub fn parse_url(text: &str) -> Result<Url, InvalidUrl> {
    let url = Url::parse(text.trim()).map_err(InvalidUrl::Syntax)?;
    if !["http", "https"].contains(&url.scheme()) {
        return Err(InvalidUrl::Scheme);
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err(InvalidUrl::Credentials);
    }
    Ok(url)
}
