//! Checks passwords against an htpasswd file.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use crypt3_rs::crypt::{apr1, sha256, sha512};
use postern_api::spec::SecretEntry;
use postern_compiler::model::external::Entry;
use postern_compiler::model::htpasswd::{HashKind, users};
use postern_shared::hub::{CREDENTIAL_ARGUMENT, REVISION_ARGUMENT};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Arguments, ExternalClient, Fetched, Outcome, Verdict, text};
use crate::error::CallError;

const MAX_PASSWORD_BYTES: usize = 256;
/// For how long the hub remembers a password that was right, so that each worker's first request need not hash it.
const KNOWN_SECONDS: f64 = 3_600.0;
/// A wrong password is kept no longer than this, since a client may send many.
const REFUSAL_SECONDS: f64 = 10.0;

/// It changes whenever the file does. Only proxies are told it, since it would help in guessing a password.
pub(super) fn revision(file: &str) -> String {
    hex::encode(Sha256::digest(file))
}

fn has_hash(password: &[u8], kind: HashKind, hash: &str) -> bool {
    match kind {
        HashKind::Bcrypt => bcrypt::verify(password, hash).unwrap_or(false),
        HashKind::Apr1 => apr1::verify(password, hash),
        HashKind::Sha256Crypt => sha256::verify(password, hash),
        HashKind::Sha512Crypt => sha512::verify(password, hash),
        HashKind::Sha1 => {
            let found = format!("{{SHA}}{}", STANDARD.encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, password)));
            // Comparing digests of the two tells nobody how much of the hash was right.
            Sha256::digest(found) == Sha256::digest(hash)
        }
    }
}

impl ExternalClient {
    pub(super) async fn check_password(
        &self,
        entry: &Entry,
        file: &SecretEntry,
        arguments: &Arguments,
    ) -> Outcome {
        let file = self.secret(entry, &file.name, &file.key).await?;
        let credential = STANDARD.decode(text(arguments.get(CREDENTIAL_ARGUMENT))).unwrap_or_default();
        let mut parts = credential.splitn(2, |byte| *byte == b':');
        let (name, password) = (parts.next().unwrap_or_default(), parts.next());
        let usable = || users(&file).filter_map(|user| Some((user.name, user.hash, user.kind?)));
        let own = usable().find(|(known, ..)| known.as_bytes() == name);
        // An unknown user's password is hashed too, so that the answer takes as long.
        let (_, hash, kind) = own.or_else(|| usable().next()).ok_or(CallError::NoUsers)?;

        let mut passed_with = None;
        if let Some(password) = password.filter(|password| password.len() <= MAX_PASSWORD_BYTES) {
            let key = format!(
                "password {}",
                hex::encode(Sha256::new().chain_update(hash).chain_update(&credential).finalize())
            );
            let is_right = self.fetched.contains_key(&key) || self.hash(entry, kind, password, hash).await;
            if let Some((name, ..)) = own.filter(|_| is_right) {
                self.fetched.insert(key, Fetched::new(String::new(), KNOWN_SECONDS)).await;
                passed_with = Some(json!({"username": name}));
            }
        }
        // Another hub may have given the proxy a newer file's revision, under which this answer must not last.
        let is_current = text(arguments.get(REVISION_ARGUMENT)) == revision(&file);
        let seconds = if !is_current { Some(0.0) } else { passed_with.is_none().then_some(REFUSAL_SECONDS) };
        let now = jiff::Timestamp::now().as_duration().as_secs_f64();
        Ok(Verdict { passed_with, expiry: seconds.map(|seconds| now + seconds) })
    }

    /// One namespace's guesses take one thread at a time.
    async fn hash(&self, entry: &Entry, kind: HashKind, password: &[u8], hash: &str) -> bool {
        let permit = self.permits(entry, true).acquire_owned().await;
        let (password, hash) = (password.to_vec(), hash.to_owned());
        // The work goes on if the check times out, so the permit goes with it.
        let work = tokio::task::spawn_blocking(move || (has_hash(&password, kind, &hash), permit).0);
        work.await.unwrap_or(false)
    }
}
