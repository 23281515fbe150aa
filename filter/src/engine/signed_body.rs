//! The HMACs of a request's body, which are worked out as it arrives so that no one step takes long.

use hmac::{KeyInit as _, Mac as _};
use sha2::Sha256;

type Hmac = hmac::Hmac<Sha256>;

/// An HMAC-SHA-256 of some text and then the body.
#[derive(Clone, PartialEq)]
pub(super) struct Signing {
    pub(super) key: Vec<u8>,
    pub(super) prefix: Vec<u8>,
}

#[derive(Default)]
pub(super) struct SignedBody {
    macs: Vec<(Signing, Hmac)>,
    /// It is present if a signing may turn up only after the body.
    copy: Option<Vec<u8>>,
}

/// It holds secrets.
impl std::fmt::Debug for SignedBody {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("SignedBody")
    }
}

impl Signing {
    fn start(&self) -> Option<Hmac> {
        Some(Hmac::new_from_slice(&self.key).ok()?.chain_update(&self.prefix))
    }
}

impl SignedBody {
    pub(super) fn new(signings: Vec<Signing>, keeps_a_copy: bool) -> Self {
        let macs = signings.into_iter().filter_map(|signing| signing.start().map(|mac| (signing, mac)));
        Self { macs: macs.collect(), copy: keeps_a_copy.then(Vec::new) }
    }

    pub(super) fn read(&mut self, chunk: &[u8]) {
        for (_, mac) in &mut self.macs {
            mac.update(chunk);
        }
        if let Some(copy) = &mut self.copy {
            copy.extend_from_slice(chunk);
        }
    }

    pub(super) fn kept_bytes(&self) -> usize {
        self.copy.as_ref().map_or(0, Vec::capacity)
    }

    /// Says whether one of `signatures` is the body's. `None` if the signing was not known in time.
    pub(super) fn has_signature(&self, signing: &Signing, signatures: &[Vec<u8>]) -> Option<bool> {
        let mac = match self.macs.iter().find(|(known, _)| known == signing) {
            Some((_, mac)) => mac.clone(),
            None => signing.start()?.chain_update(self.copy.as_ref()?),
        };
        Some(signatures.iter().any(|signature| mac.clone().verify_slice(signature).is_ok()))
    }
}
