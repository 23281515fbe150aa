//! Why a call gave no usable answer.

use postern_compiler::model::rego::Fault;
use postern_compiler::model::web_address::InvalidUrl;

/// A policy's owner is shown this, so it never quotes a URL, a credential or a service's answer.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum CallError {
    #[error(transparent)]
    InvalidUrl(#[from] InvalidUrl),
    #[error("a URL from the cluster is not called from this machine")]
    Offline,
    #[error("the server has an internal address, which the controller's --allow-fetch does not list")]
    InternalAddress,
    #[error("a value in the URL leads outside the URL's constant start")]
    LeavesConstantStart,
    #[error("the server's name cannot be resolved")]
    UnresolvedName,
    #[error("the server did not answer in time")]
    Timeout,
    #[error("no answer within {0} ms")]
    CheckTimeout(u128),
    /// This has the root cause of a failure to connect, send or receive.
    #[error("{0}")]
    Transport(String),
    #[error("the server answered {0}")]
    KeyServerStatus(u16),
    #[error("the service answered {0}")]
    ServiceStatus(u16),
    #[error("the answer is larger than {0} KiB")]
    TooLarge(usize),
    /// The server answered, but not as its protocol says.
    #[error("{0}")]
    BadAnswer(&'static str),
    #[error("{0}")]
    BadKeySet(String),
    #[error("{secret} cannot be read, or has no `{entry}`")]
    MissingSecret { secret: String, entry: String },
    #[error("{0}")]
    NoCluster(String),
    #[error("the API server did not take the {0}; may the hub create one?")]
    ReviewRefused(&'static str),
    #[error("the Secret {0} has no private key for its algorithm, or has an RSA key of under 2048 bits")]
    BadSigningKey(String),
    #[error("the provider answered {0}")]
    ProviderError(String),
    #[error("a cookie's secret needs at least 16 bytes")]
    ShortCookieSecret,
    #[error("SpiceDB answered with the gRPC status {0}")]
    GrpcStatus(u8),
    #[error("the htpasswd file has no user with a hash that is supported")]
    NoUsers,
    /// Rego's own message is left out, because it can quote the request.
    #[error("the program has an error")]
    ProgramError,
    #[error("the program cannot be run: {0}")]
    ProgramNotRun(Fault),
}

impl From<reqwest::Error> for CallError {
    fn from(error: reqwest::Error) -> Self {
        if error.is_timeout() {
            return Self::Timeout;
        }
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |&cause| cause.source());
        let root = causes.last().unwrap_or(&error);
        // The resolver's refusals come back inside the client's error.
        root.downcast_ref().cloned().unwrap_or_else(|| Self::Transport(root.to_string()))
    }
}
