//! What makes a bucket itself. Its id is a hash of its limit, policy, route, counters' values and window, in that order.

use std::cell::OnceCell;
use std::hash::Hasher;

use postern_shared::config::{Index, Rule};
use siphasher::sip128::SipHasher13;

/// Which of a config's limits is meant: the index of its policy, and its address. Policies can share a limit.
pub(super) type LimitOfPolicy = (Index, usize);

/// The hash up to the route, for the first limit that has applied on one rule. Later requests then read no names.
#[derive(Default)]
pub(in crate::engine) struct KeptIdentity(OnceCell<(LimitOfPolicy, SipHasher13)>);

impl KeptIdentity {
    #[inline(always)]
    pub(in crate::engine) fn is_kept(&self) -> bool {
        self.0.get().is_some()
    }

    pub(super) fn get_or(&self, limit: LimitOfPolicy, work_out: impl Fn() -> SipHasher13) -> SipHasher13 {
        match self.0.get_or_init(|| (limit, work_out())) {
            (kept_for, identity) if *kept_for == limit => *identity,
            _ => work_out(),
        }
    }
}

/// Feeds `text` so that no two sequences of texts run together.
pub(super) fn feed(hasher: &mut SipHasher13, text: &str) {
    hasher.write(text.as_bytes());
    hasher.write(&[0xff]);
}

/// `rule` is absent if the bucket is shared by all of the policy's routes.
#[inline(never)]
pub(super) fn on_route(mut limit: SipHasher13, policy: &str, rule: Option<&Rule>) -> SipHasher13 {
    feed(&mut limit, policy);
    feed(&mut limit, rule.map_or("", |rule| &rule.route));
    limit.write(&[rule.map_or(0, |rule| u8::from(rule.grpc) + 2 * u8::from(rule.virtual_service))]);
    limit
}
