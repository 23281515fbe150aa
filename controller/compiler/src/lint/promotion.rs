//! What enforcing a dry run would take away. Until then it merges with other dry runs only, so it shows none of this.

use postern_api::Field;

use crate::findings::{Findings, some_of};
use crate::merge::Resolution;
use crate::model::policy::Content;

pub(super) fn check<'s>(resolution: &Resolution<'s>, findings: &mut Findings<'s>) {
    for dry_run in
        resolution.policies.iter().map(|merged| merged.attached).filter(|attached| attached.policy.dry_run)
    {
        let promoted = resolution.with_promoted(dry_run.object);
        for (now, then) in resolution.policies.iter().zip(&promoted.policies) {
            let lost = now.kept.iter().filter(|rule| {
                matches!(rule.content, Content::Limit(..))
                    && !then.kept.iter().any(|kept| std::ptr::eq(*kept, **rule))
            });
            let lost: Vec<_> = lost.map(|rule| rule.label()).collect();
            if !lost.is_empty() && !now.attached.policy.dry_run {
                let message = format!(
                    "once it is enforced, this policy replaces the {} of {}",
                    some_of(lost.iter()),
                    now.attached.object.key
                );
                let hint =
                    "to keep both, give the higher policy `strategy: merge`, and the limits different names";
                findings.add(dry_run.object, Field::of("spec.mode").warning(message).hint(hint));
            }
        }
    }
}
