//! A hit in a form that borrows nothing from the config, so that it can be kept for later requests.

use std::cell::RefCell;
use std::rc::Rc;

use postern_shared::config::PolicyRef;
use postern_shared::expr::Value;

use super::slices::Slice;
use super::{Hit, Limits, Owners, Slices};
use crate::engine::bucket::Bucket;
use crate::engine::plan::Checks;
use crate::engine::policy_names::PolicyNames;
use crate::engine::verdict::Quota;

/// Finding a hit's limit is a search, so a request with more hits than this is not worth saving.
const MAX_HITS: usize = 16;

pub(in crate::engine) struct SavedHit {
    layer: PolicyRef,
    /// Among the layer's limits.
    position: usize,
    values: Option<Rc<[Value]>>,
    bucket: Bucket,
    may_use_a_slice: bool,
    /// This spares a search, until it is used up or handed back.
    slice: RefCell<Option<Rc<Slice>>>,
    shows_quota: bool,
}

impl SavedHit {
    /// Says whether the hit's slice has paid for a request, and sets `quota` if there is one to show.
    #[inline(always)]
    pub(in crate::engine) fn spend_slice(&self, now_ms: u64, quota: &mut Option<Quota>) -> bool {
        let payment = self.slice.borrow().as_ref().and_then(|slice| slice.spend(&self.bucket, now_ms));
        if let Some(payment) = payment.filter(|_| self.shows_quota) {
            *quota = Some(payment.bucket.quota(&payment.level, now_ms));
        }
        payment.is_some()
    }

    /// Call this after the hit was charged, which may have taken a new slice.
    pub(in crate::engine) fn follow_slice(&self, slices: &Slices) {
        if self.may_use_a_slice {
            self.slice.replace(slices.find(&self.bucket));
        }
    }

    pub(in crate::engine) fn bytes(&self) -> usize {
        size_of::<Self>()
            + self
                .values
                .iter()
                .flat_map(|values| values.iter())
                .map(|value| value.text().len())
                .sum::<usize>()
    }
}

impl Limits {
    pub(in crate::engine) fn save(
        &self,
        policies: &PolicyNames,
        checks: &Checks,
        hits: &[Hit<'_>],
    ) -> Option<Vec<SavedHit>> {
        let save = |hit: &Hit<'_>| {
            let mut layers = checks.limits.iter().filter(|layer| policies.get(layer.0) == hit.policy);
            layers.find_map(|layer| {
                let limits = &self.layers.get(layer.1 as usize)?.limits;
                let position = limits.iter().position(|limit| std::ptr::eq(limit, hit.limit))?;
                Some(SavedHit {
                    layer: *layer,
                    position,
                    values: hit.values.clone(),
                    bucket: hit.bucket,
                    may_use_a_slice: hit.may_use_a_slice(),
                    slice: RefCell::default(),
                    shows_quota: hit.limit.shows_quota(),
                })
            })
        };
        // The shortcut sends only the headers of the tightest bucket, and does not see the response.
        let is_plain = !hits.iter().any(|hit| hit.limit.lists_quota() || hit.outlasts_its_decision());
        (is_plain && hits.len() <= MAX_HITS).then(|| hits.iter().map(save).collect())?
    }

    pub(in crate::engine) fn restore<'e>(&'e self, owners: Owners<'e>, saved: &SavedHit) -> Option<Hit<'e>> {
        let PolicyRef(policy, layer) = saved.layer;
        let limit = self.layers.get(layer as usize)?.limits.get(saved.position)?;
        let rule = owners.target.rule.filter(|_| !limit.shared_by_policy);
        Some(Hit {
            policy: owners.policies.get(policy),
            limit,
            rule,
            values: saved.values.clone(),
            bucket: saved.bucket,
            reply_condition: None,
            price: None,
        })
    }
}
