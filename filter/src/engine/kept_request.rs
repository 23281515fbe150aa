//! A request that has its verdict, and is judged once more when its reply comes.

use super::request::Request;
use super::wait::{Bound, ResumeState};

/// [`Engine::call_back`](super::Engine::call_back) takes it, if the callbacks need the response's status.
pub struct KeptRequest {
    pub(super) headers: Vec<(Vec<u8>, Vec<u8>)>,
    pub(super) bound: Bound,
    pub(super) resume_state: ResumeState,
}

/// The headers may hold a credential.
impl std::fmt::Debug for KeptRequest {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("KeptRequest")
    }
}

impl KeptRequest {
    pub(super) fn request(&self) -> Request<'_> {
        Request::new(self.headers.iter().map(|(name, value)| (name.as_slice(), value.as_slice())).collect())
    }
}
