//! What the pipeline has concluded about earlier requests, together with everything that it went by.
//!
//! The pipeline is deterministic, so it would conclude the same of any request that agrees on all of that. Nothing here
//! outlives its config or a change of the hub's keys, so a revoked key or an edited policy counts at once.

mod slots;
mod texts;

pub(super) use texts::{MAX_BINDING_BYTES, Span, Texts};

use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::hint::black_box;
use std::ops::Range;
use std::rc::Rc;

use postern_shared::config::{Config, Credential, Index};
use smallvec::SmallVec;

use super::attribution::Attribution;
use super::host::Fact;
use super::limit::{KeptIdentity, SavedHit};
use super::plan::Plan;
use super::request::{are_equal, last_word};
use super::router::TriedMatches;
use super::tenants::Owner;
use slots::{Key, Slots};

/// A larger admission is not kept, so the table holds at most its slots times this.
const MAX_ADMISSION_BYTES: usize = 3 * 1024;
const MAX_BINDING_SLOTS: usize = 16_384;
const ADMISSION_SLOTS: usize = 2048;

pub(super) struct Memo {
    bindings: Slots<KnownBinding>,
    admissions: Slots<Admission>,
    /// How often the hub's keys and secrets had changed when the admissions were made.
    hub_changes: Cell<u64>,
}

/// The rule that a request was bound to, if its path had only one reading.
///
/// Among thousands of routes, little of any one is in the processor's cache, and each pointer makes a request wait for
/// memory again. So this has its own copy of what every request reads. The fields keep their order, so that the unused end
/// of `texts` comes last.
#[repr(C)]
pub(super) struct KnownBinding {
    pub(super) owner: Owner,
    /// Those of `plan`.
    pub(super) policies: Plan,
    pub(super) limit_identity: KeptIdentity,
    /// Each fact that was asked for, and its value if it has one.
    pub(super) observations: [Option<(Fact, Option<Span>)>; Fact::ALL.len()],
    pub(super) matches: TriedMatches,
    /// It is present if `matches` test only that the path has this prefix.
    pub(super) sole_prefix: Option<Span>,
    pub(super) rule: Index,
    pub(super) plan: Option<Index>,
    /// Where the plan's credential is, if the memo can hold what the plan makes of one.
    pub(super) credential: Option<Rc<Credential>>,
    /// The plan asks for a valid token and for nothing else.
    pub(super) is_token_only: bool,
    pub(super) unverified_clients: bool,
    /// The rule's tenant has a share of the Gateway to charge.
    pub(super) has_share: bool,
    /// The plan has success headers, so a client's copies of them must be looked for.
    pub(super) has_headers: bool,
    /// Some login of the config answers paths of its own.
    pub(super) has_login_paths: bool,
    /// The Gateway reports allowed requests.
    pub(super) is_reported: bool,
    pub(super) route_name: Span,
    pub(super) authority: Span,
    /// It starts with the route's name and the authority.
    pub(super) texts: Texts,
}

/// What a rule's plan made of one API key or token, if it read nothing else of the request.
pub(super) struct Admission {
    pub(super) rule: Index,
    pub(super) credential: Box<[u8]>,
    /// Absent: it holds at any time, so the clock need not be read.
    pub(super) valid_ms: Option<Range<u64>>,
    /// Only the credential's own header is removed here, since any other removal depends on the request.
    pub(super) edits: Vec<(String, Option<String>)>,
    pub(super) hits: SmallVec<[SavedHit; 1]>,
    /// It is present if the Gateway reports allowed requests.
    pub(super) attribution: Option<Rc<Attribution>>,
}

/// What the memo has for one request.
#[derive(Clone, Copy)]
pub(super) struct Recall<'a> {
    pub(super) binding: Option<&'a KnownBinding>,
    pub(super) is_admitted: bool,
}

impl KnownBinding {
    /// Reads a field in each cache line that the look-up does not, so that they all arrive together. Wasm has no
    /// instruction for this.
    #[inline(always)]
    pub(super) fn prefetch(&self) {
        let Self { owner, policies, limit_identity, observations: [first, ..], .. } = self;
        black_box((owner.tag, policies.dry_run.closed_by, limit_identity.is_kept(), first.is_some()));
    }
}

impl Memo {
    pub(super) fn new(config: &Config) -> Self {
        Self {
            bindings: Slots::new((8 * config.rules.len()).clamp(256, MAX_BINDING_SLOTS)),
            admissions: Slots::new(ADMISSION_SLOTS),
            hub_changes: Cell::new(0),
        }
    }

    pub(super) fn follow(&self, hub_changes: u64) {
        if self.hub_changes.replace(hub_changes) != hub_changes {
            self.admissions.clear();
        }
    }

    /// The caller must still compare its observations and its matches.
    #[inline(always)]
    pub(super) fn binding(&self, route_name: &[u8], authority: &[u8]) -> Option<Rc<KnownBinding>> {
        self.bindings.get(&BindingKey(route_name, authority))
    }

    pub(super) fn keep_binding(&self, binding: KnownBinding) {
        let binding = Rc::new(binding);
        let key = BindingKey(binding.texts.get(binding.route_name), binding.texts.get(binding.authority));
        self.bindings.set(&key, binding.clone());
    }

    /// The caller must still look at the clock.
    #[inline(always)]
    pub(super) fn admission(&self, rule: Index, credential: &[u8]) -> Option<Rc<Admission>> {
        self.admissions.get(&AdmissionKey(rule, credential))
    }

    pub(super) fn keep_admission(&self, admission: Admission) {
        let edits =
            admission.edits.iter().map(|(name, value)| name.len() + value.as_ref().map_or(0, String::len));
        let hits = admission.hits.iter().map(SavedHit::bytes);
        if admission.credential.len() + edits.chain(hits).sum::<usize>() <= MAX_ADMISSION_BYTES {
            let admission = Rc::new(admission);
            self.admissions.set(&AdmissionKey(admission.rule, &admission.credential), admission.clone());
        }
    }
}

/// A rule and a credential. The end of a key or a token tells it from others as well as the whole does.
struct AdmissionKey<'a>(Index, &'a [u8]);

impl Hash for AdmissionKey<'_> {
    #[inline(always)]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u32(self.0);
        hasher.write_u128(match self.1.last_chunk() {
            Some(end) => u128::from_le_bytes(*end),
            None => last_word(self.1).into(),
        });
    }
}

impl Key<Admission> for AdmissionKey<'_> {
    #[inline(always)]
    fn is_of(&self, known: &Admission) -> bool {
        known.rule == self.0 && are_equal(&known.credential, self.1)
    }
}

/// A route's name and an authority. A pair of slices would hash their lengths too, which takes more code.
struct BindingKey<'a>(&'a [u8], &'a [u8]);

impl Key<KnownBinding> for BindingKey<'_> {
    #[inline(always)]
    fn is_of(&self, known: &KnownBinding) -> bool {
        let Self(route_name, authority) = self;
        known.texts.has_at(0, known.route_name, route_name)
            && known.texts.has_at(route_name.len(), known.authority, authority)
    }
}

impl Hash for BindingKey<'_> {
    #[inline(always)]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write(self.0);
        hasher.write(self.1);
    }
}
