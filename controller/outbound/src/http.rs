//! The HTTP client for the URLs that policies name. It reuses connections, and follows no redirect.

mod guard;

pub use guard::Allowed;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use moka::future::Cache;
use postern_compiler::model::web_address::parse_url;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Client, Method, RequestBuilder};
use url::{Host, Url};

use crate::error::CallError;

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_BODY_BYTES: usize = 1024 * 1024;
/// Common servers close an idle connection after 5 s, and a request that meets that is lost.
const IDLE_CONNECTION: Duration = Duration::from_secs(4);
const MAX_POOLS: u64 = 1024;

#[derive(Clone)]
pub struct HttpClient {
    trust: Trust,
    pools: Cache<Pool, Client>,
}

#[derive(Clone)]
enum Trust {
    Everything,
    /// Public addresses, and these internal destinations.
    Public(Arc<[Allowed]>),
    Nothing,
}

/// Requests share connections only if they may reach the same addresses. Otherwise one tenant could use a
/// connection to another's Service.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Pool {
    own_addresses: Vec<IpAddr>,
    has_tls: bool,
    is_grpc: bool,
}

impl HttpClient {
    /// For the URLs in the user's own files.
    pub fn trusting() -> Self {
        Self::new(Trust::Everything)
    }

    /// For URLs that are tenants' input. `allowed` has the internal destinations that the operator allows.
    pub fn guarded(allowed: Vec<Allowed>) -> Self {
        Self::new(Trust::Public(allowed.into()))
    }

    /// For a user's own machine, when the URLs are a cluster's tenants'.
    pub fn offline() -> Self {
        Self::new(Trust::Nothing)
    }

    fn new(trust: Trust) -> Self {
        Self { trust, pools: Cache::new(MAX_POOLS) }
    }

    /// `own` has the addresses of the Services that the policy's own tenant has.
    pub(crate) async fn request(
        &self,
        method: Method,
        url: &Url,
        own: &[IpAddr],
    ) -> Result<RequestBuilder, CallError> {
        Ok(self.client(url, own, false).await?.request(method, url.clone()))
    }

    /// A POST over HTTP/2, with or without TLS.
    pub(crate) async fn grpc(&self, url: &Url, own: &[IpAddr]) -> Result<RequestBuilder, CallError> {
        let request = self.client(url, own, true).await?.post(url.clone());
        Ok(request.header("content-type", "application/grpc").header("te", "trailers"))
    }

    async fn client(&self, url: &Url, own: &[IpAddr], is_grpc: bool) -> Result<Client, CallError> {
        let resolver = match &self.trust {
            Trust::Nothing => return Err(CallError::Offline),
            Trust::Everything => None,
            Trust::Public(allowed) => Some(GuardedResolver { allowed: allowed.clone(), own: own.into() }),
        };
        if resolver.as_ref().is_some_and(|resolver| !resolver.permits_literal(url)) {
            return Err(CallError::InternalAddress);
        }
        let pool = Pool { own_addresses: own.to_vec(), has_tls: url.scheme() == "https", is_grpc };
        let client = self.pools.try_get_with_by_ref(&pool, async { build(&pool, resolver) }).await;
        client.map_err(Arc::unwrap_or_clone)
    }
}

fn build(pool: &Pool, resolver: Option<GuardedResolver>) -> Result<Client, CallError> {
    let mut builder = Client::builder()
        .timeout(TIMEOUT)
        .pool_idle_timeout(IDLE_CONNECTION)
        .redirect(reqwest::redirect::Policy::none())
        .user_agent(concat!("postern/", env!("CARGO_PKG_VERSION")));
    // Plain HTTP needs no roots, and a machine may have none.
    if !pool.has_tls {
        builder = builder.tls_certs_only([]);
    }
    if pool.is_grpc {
        builder = builder.http2_prior_knowledge();
    }
    // A proxy would look the name up again, and could be led elsewhere.
    if let Some(resolver) = resolver {
        builder = builder.no_proxy().dns_resolver(resolver);
    }
    Ok(builder.build()?)
}

/// Gives the client only the addresses that it may connect to.
#[derive(Clone)]
struct GuardedResolver {
    allowed: Arc<[Allowed]>,
    own: Arc<[IpAddr]>,
}

impl GuardedResolver {
    /// A URL that has an address for its host never reaches the resolver.
    fn permits_literal(&self, url: &Url) -> bool {
        let address: IpAddr = match url.host() {
            Some(Host::Domain(_)) => return true,
            Some(Host::Ipv4(address)) => address.into(),
            Some(Host::Ipv6(address)) => address.into(),
            None => return false,
        };
        guard::permits(&self.allowed, &self.own, url.host_str().unwrap_or_default(), address)
    }
}

impl Resolve for GuardedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let Self { allowed, own } = self.clone();
        Box::pin(async move {
            let host = name.as_str();
            let found = tokio::net::lookup_host((host, 0)).await.map_err(|_| CallError::UnresolvedName)?;
            let permitted: Vec<_> =
                found.filter(|address| guard::permits(&allowed, &own, host, address.ip())).collect();
            if permitted.is_empty() {
                return Err(CallError::InternalAddress.into());
            }
            Ok(Box::new(permitted.into_iter()) as Addrs)
        })
    }
}

pub(crate) async fn read_body(mut response: reqwest::Response) -> Result<Vec<u8>, CallError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_BODY_BYTES {
            return Err(CallError::TooLarge(MAX_BODY_BYTES / 1024));
        }
    }
    Ok(body)
}

/// Where `from` points. Keys that were asked for over TLS are not taken without it.
pub(crate) fn next_url(from: &Url, target: &str) -> Result<Url, CallError> {
    let next = parse_url(
        from.join(target).map_err(|_| CallError::BadAnswer("the server points to an invalid URL"))?.as_str(),
    )?;
    if from.scheme() == "https" && next.scheme() != "https" {
        return Err(CallError::BadAnswer("the server points from https to http"));
    }
    Ok(next)
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    /// Accepts one connection, and answers every request on it.
    async fn serve_one_connection() -> u16 {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        tokio::spawn(async move {
            let (mut stream, _) = listener.accept().await.unwrap();
            drop(listener);
            while stream.read(&mut [0; 4096]).await.is_ok_and(|length| length > 0) {
                stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").await.unwrap();
            }
        });
        port
    }

    async fn status(http: &HttpClient, url: &str, own: &[IpAddr]) -> Result<u16, CallError> {
        let request = http.request(Method::GET, &url.parse().unwrap(), own).await?;
        Ok(request.send().await?.status().as_u16())
    }

    #[tokio::test]
    async fn a_connection_is_reused_but_only_by_the_tenant_that_may_reach_the_server() {
        #[expect(deprecated, reason = "it is the provider that the binary installs")]
        rustls::crypto::ring::default_provider().install_default().ok();
        let (http, own) = (HttpClient::guarded(Vec::new()), [IpAddr::from([127, 0, 0, 1])]);
        for host in ["localhost", "127.0.0.1"] {
            let url = format!("http://{host}:{}/", serve_one_connection().await);
            assert_eq!(status(&http, &url, &own).await, Ok(204));
            assert_eq!(status(&http, &url, &[]).await, Err(CallError::InternalAddress));
            assert_eq!(status(&http, &url, &own).await, Ok(204));
        }
    }
}
