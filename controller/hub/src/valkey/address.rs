//! Reads the store's URL.

use anyhow::{Context as _, Result, bail};
use redis::sentinel::SentinelNodeConnectionInfo;
use redis::{ConnectionAddr, ConnectionInfo, IntoConnectionInfo, TlsMode};

/// It does not quote the URL, which may have a password.
const INVALID: &str = "the store's URL is invalid; write redis://[user:password@]host[:port][,host:port…], \
    or redis+sentinel://[user:password@]host:port[,host:port…]/name, and rediss for TLS";

pub(super) struct StoreAddress {
    /// Any one of these is enough to find the primaries.
    pub(super) seeds: Vec<ConnectionInfo>,
    /// It is present if the seeds are sentinels.
    pub(super) monitored: Option<Monitored>,
}

/// The primary that sentinels know by a name.
pub(super) struct Monitored {
    pub(super) name: String,
    pub(super) settings: SentinelNodeConnectionInfo,
}

impl StoreAddress {
    pub(super) fn parse(url: &str) -> Result<Self> {
        let (scheme, rest) = url.split_once(':').context(INVALID)?;
        let Some(rest) = rest.strip_prefix("//") else {
            return Ok(Self { seeds: vec![connection_info(url)?], monitored: None });
        };
        let (authority, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let (user, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let seeds = |scheme: &str, user: &str, tail: &str| {
            let urls = hosts.split(',').map(|host| format!("{scheme}://{user}{host}{tail}"));
            urls.map(|url| connection_info(&url)).collect::<Result<Vec<_>>>()
        };
        let Some(scheme) = scheme.strip_suffix("+sentinel") else {
            return Ok(Self { seeds: seeds(scheme, user, tail)?, monitored: None });
        };

        let (path, query) = tail.split_once('?').unwrap_or((tail, ""));
        let sentinel_user = match query.strip_prefix("sentinelPassword=") {
            Some(password) => format!(":{password}@"),
            None if query.is_empty() => String::new(),
            None => bail!("of a sentinel's URL, only the parameter sentinelPassword is known"),
        };
        let path = path.trim_start_matches('/');
        let (name, database) = path.split_once('/').unwrap_or((path, ""));
        let primary = seeds(scheme, user, &format!("/{database}"))?.pop().filter(|_| !name.is_empty());
        let primary = primary.context(INVALID)?;
        let mut settings =
            SentinelNodeConnectionInfo::default().set_redis_connection_info(primary.redis_settings().clone());
        if matches!(primary.addr(), ConnectionAddr::TcpTls { .. }) {
            settings = settings.set_tls_mode(TlsMode::Secure);
        }
        let monitored = Some(Monitored { name: name.to_owned(), settings });
        Ok(Self { seeds: seeds(scheme, &sentinel_user, "")?, monitored })
    }
}

fn connection_info(url: &str) -> Result<ConnectionInfo> {
    url.into_connection_info().ok().context(INVALID)
}

/// Another node of the same cluster. If the cluster gives no host, it means the one that was asked.
pub(super) fn sibling(known: &ConnectionInfo, new_host: &str, new_port: u16) -> ConnectionInfo {
    let mut address = known.addr().clone();
    if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } = &mut address {
        *port = new_port;
        if !new_host.is_empty() {
            new_host.clone_into(host);
        }
    }
    known.clone().set_addr(address)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seeds(url: &str) -> Vec<String> {
        let describe = |seed: &ConnectionInfo| {
            let settings = seed.redis_settings();
            format!("{} {} {}", seed.addr(), settings.password().unwrap_or("-"), settings.db())
        };
        StoreAddress::parse(url).unwrap().seeds.iter().map(describe).collect()
    }

    #[test]
    fn each_host_gets_the_urls_password_and_database() {
        assert_eq!(seeds("redis://store"), ["store:6379 - 0"]);
        assert_eq!(seeds("rediss://:a,b%40@one:1,two:2/3"), ["one:1 a,b@ 3", "two:2 a,b@ 3"]);
        assert_eq!(seeds("unix:///run/store.sock"), ["/run/store.sock - 0"]);
    }

    #[test]
    fn sentinels_have_a_password_of_their_own() {
        assert_eq!(seeds("redis+sentinel://:data@one:1,two:2/main/3"), ["one:1 - 0", "two:2 - 0"]);
        assert_eq!(seeds("redis+sentinel://:data@one:1/main?sentinelPassword=s%21"), ["one:1 s! 0"]);
    }

    #[test]
    fn an_invalid_url_is_refused_and_not_quoted() {
        for url in ["hunter2", "http://:hunter2@a", "redis://:hunter2@a,", "redis+sentinel://:hunter2@a:1"] {
            let error = format!("{:#}", StoreAddress::parse(url).err().unwrap());
            assert!(error.contains("is invalid") && !error.contains("hunter2"), "{error}");
        }
    }
}
