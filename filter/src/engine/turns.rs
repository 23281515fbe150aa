//! Divides a worker's time between tenants whose requests are costly to decide.
//!
//! Time that goes to signatures or to heavy expressions becomes the tenant's debt, which shrinks as the clock
//! runs. A tenant in too much debt waits for its turn, so that the worker gets back to everyone else.

use std::cell::{Cell, RefCell};

/// What all tenants' costly work together may take of a worker's time.
const SHARE_PERCENT: u64 = 66;
/// Debt is repaid while it is run up, so this allows about three times as long of unbroken work.
const MAX_DEBT_US: u64 = 2_000;
/// A request that has waited may run up a little more, so that newer ones do not overtake it.
const PRECEDENCE_US: u64 = 500;
/// A longer time is more likely the thread being stopped, or the clock stepping.
const MAX_CHARGE_US: u64 = 100_000;

#[derive(Default)]
pub(super) struct Turns {
    /// By owner. This is a list, because each repayment goes through all of them anyway.
    debts_us: RefCell<Vec<(u64, u64)>>,
    repaid_until_us: Cell<u64>,
}

impl Turns {
    pub(super) fn admits(&self, owner: u64, has_waited: bool, now_us: u64) -> bool {
        self.repay(now_us);
        let allowed_us = MAX_DEBT_US + if has_waited { PRECEDENCE_US } else { 0 };
        self.debts_us.borrow().iter().all(|(debtor, debt_us)| *debtor != owner || *debt_us <= allowed_us)
    }

    /// A decision cannot be interrupted, so what it takes beyond a turn counts twice. The pause after it is then long
    /// enough for others' requests to get to the hub and back, without meeting the next such decision at each step.
    pub(super) fn charge(&self, owner: u64, started_us: u64, now_us: u64) {
        let taken_us = now_us.saturating_sub(started_us).min(MAX_CHARGE_US);
        let overrun_us = taken_us.saturating_sub(MAX_DEBT_US);
        self.add_debt(owner, taken_us + overrun_us);
        self.repay(now_us);
    }

    fn add_debt(&self, owner: u64, added_us: u64) {
        let mut debts_us = self.debts_us.borrow_mut();
        match debts_us.iter_mut().find(|(debtor, _)| *debtor == owner) {
            Some((_, debt_us)) => *debt_us += added_us,
            None => debts_us.push((owner, added_us)),
        }
    }

    /// Shares the time that has passed equally between those in debt.
    fn repay(&self, now_us: u64) {
        let mut debts_us = self.debts_us.borrow_mut();
        let available_us = now_us.abs_diff(self.repaid_until_us.get()).saturating_mul(SHARE_PERCENT) / 100;
        let each_us = available_us / debts_us.len().max(1) as u64;
        if each_us > 0 {
            self.repaid_until_us.set(now_us);
            debts_us.retain_mut(|(_, debt_us)| {
                *debt_us = debt_us.saturating_sub(each_us);
                *debt_us > 0
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the time that two floods get in ten seconds, if each of their requests takes that long.
    fn flood(costs_us: [u64; 2]) -> [u64; 2] {
        let (turns, mut now_us, mut used_us) = (Turns::default(), 1, [0, 0]);
        while now_us < 10_000_000 {
            for (owner, cost_us) in (0..).zip(costs_us) {
                while turns.admits(owner, true, now_us) {
                    turns.charge(owner, now_us, now_us + cost_us);
                    now_us += cost_us;
                    used_us[owner as usize] += cost_us;
                }
            }
            assert!(turns.admits(2, false, now_us), "a light tenant never waits");
            turns.charge(2, now_us, now_us + 50);
            now_us += 1_000;
        }
        used_us
    }

    #[test]
    fn two_floods_get_about_a_third_of_the_time_each() {
        let used_us = flood([500, 2_000]);
        assert!(used_us.iter().all(|used_us| (2_500_000..3_400_000).contains(used_us)), "{used_us:?}");
    }

    #[test]
    fn requests_a_little_longer_than_a_turn_cost_only_their_own_tenant() {
        let [short_us, long_us] = flood([500, 3_000]);
        assert!((2_500_000..3_400_000).contains(&short_us), "{short_us}");
        assert!((2_000_000..2_100_000).contains(&long_us), "{long_us}");
    }

    /// The other tenant cannot save up for the time that such a request takes, so it loses some of its third.
    #[test]
    fn requests_far_longer_than_a_turn_get_less_time_than_the_other_flood() {
        let [short_us, long_us] = flood([500, 20_000]);
        assert!((2_000_000..3_400_000).contains(&short_us), "{short_us}");
        assert!((1_000_000..2_000_000).contains(&long_us), "{long_us}");
    }

    #[test]
    fn a_long_decision_is_followed_by_a_longer_pause() {
        let turns = Turns::default();
        assert!(turns.admits(0, true, 1_000));
        turns.charge(0, 1_000, 11_000);
        assert!(!turns.admits(0, true, 21_000));
        assert!(turns.admits(0, true, 26_000));
    }
}
