//! The hub's book of one bucket. It has no I/O; the store in Valkey does the same in a script.

use std::collections::{BTreeMap, VecDeque};

use super::seats::{MAX_SEATS, SHORTEST_WINDOW_MS, Seats};
use super::{Grant, LeaseRequest};

/// A seat that is alive has given up its share this long after the bucket turned hot.
const CALL_IN_MS: u64 = 1_500;
/// A replica that has stopped using a lease has handed it back this long after the grant.
const HAND_BACK_MS: u64 = 2_200;
/// This allows for the rounding of two clocks.
const ROUNDING_MS: u64 = 100;

/// One window of one bucket. The default is one that has ended.
#[derive(Clone, Debug, Default)]
pub struct QuotaBucket {
    pub ends_ms: u64,
    /// Handed out and not handed back, whether or not it has been spent.
    pub leased: u64,
    pub holders: BTreeMap<Box<str>, Holder>,
    /// If the window slides, these are the ends of its slots, oldest first, and what was leased in each.
    pub slots: VecDeque<(u64, u64)>,
    /// Once it is hot, this is its entry in the seats' log, and when that was made.
    pub hot: Option<(u64, u64)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Holder {
    /// Of its latest call, and what that was granted, which a retry gets again.
    pub sequence: u64,
    pub last_granted: u64,
    /// It can hand back no more than this.
    pub leased: u64,
    /// This is when its lease ends, if the window slides or the bucket counts requests in flight.
    pub until_ms: u64,
    /// It may hand back some of its lease before this time.
    pub spare_until_ms: u64,
    pub has_given_up_share: bool,
}

/// The standing shares that the hub keeps back, as numbers of seats.
#[derive(Default)]
struct Reserve {
    /// Those that may yet give theirs up.
    live: u64,
    lost: u64,
}

impl QuotaBucket {
    /// As [`Self::settle_among`], where no replica has a seat.
    pub fn settle(&mut self, replica: &str, sequence: u64, ask: &LeaseRequest, now_ms: u64) -> Grant {
        self.settle_among(&mut Seats::default(), replica, sequence, ask, now_ms)
    }

    /// Takes back what a replica returns, and grants what it asks for.
    pub fn settle_among(
        &mut self,
        seats: &mut Seats,
        replica: &str,
        sequence: u64,
        ask: &LeaseRequest,
        now_ms: u64,
    ) -> Grant {
        if ask.in_flight {
            return self.settle_in_flight(replica, sequence, ask, now_ms);
        }
        if ask.sliding {
            return self.settle_sliding(replica, sequence, ask, now_ms);
        }
        if self.ends_ms <= now_ms {
            if ask.want == 0 {
                return Grant { remaining: ask.limit, ..Grant::default() };
            }
            *self = Self { ends_ms: now_ms.saturating_add(ask.opens_for_ms()), ..Self::default() };
        }
        let (share, mut holder) =
            (ask.standing_share(), self.holders.get(replica).copied().unwrap_or_default());
        if sequence > holder.sequence {
            holder.has_given_up_share |=
                ask.closed_for_ms > 0 && now_ms + ask.closed_for_ms + ROUNDING_MS >= self.ends_ms;
            self.holders.insert(replica.into(), holder);
            let Reserve { live, lost } = self.reserve(seats, ask, now_ms);
            holder = self.lease(Holder { sequence, ..holder }, ask, share * (live + lost), now_ms);
            self.holders.insert(replica.into(), holder);
            if share > 0 && self.hot.is_none() && self.leased + share * (MAX_SEATS as u64 + lost) > ask.limit
            {
                self.hot = Some((seats.log_as_hot(ask, self.ends_ms, now_ms), now_ms));
            }
        }

        let Reserve { live, lost } = self.reserve(seats, ask, now_ms);
        let remaining = ask.limit.saturating_sub(self.leased + share * lost);
        let mut others = self.holders.iter().filter(|(name, _)| &***name != replica);
        Grant {
            // A call that a later one has overtaken changes nothing, and gets nothing.
            granted: if sequence == holder.sequence { holder.last_granted } else { 0 },
            remaining,
            window: self.ends_ms,
            ttl_ms: self.ends_ms - now_ms,
            frees_in_ms: None,
            called_in: share > 0
                && self.hot.is_some()
                && !holder.has_given_up_share
                && seats.seats.contains_key(replica),
            pending: remaining <= share * live
                && (remaining > 0 || others.any(|(_, other)| now_ms < other.spare_until_ms)),
        }
    }

    fn lease(&mut self, holder: Holder, ask: &LeaseRequest, reserved: u64, now_ms: u64) -> Holder {
        let given_back = ask.give_back.filter(|(_, window)| *window == self.ends_ms);
        let returned = given_back.map_or(0, |(amount, _)| amount.min(holder.leased));
        // What has been spent is charged whatever is left, since its share was kept back.
        let taken = self.leased - returned + ask.spent + reserved;
        let granted = ask.spent + lease_size(ask, taken, self.holders.len() as u64 + 1);
        self.leased = self.leased - returned + granted;
        let has_spare = ask.want > 0 && (granted > ask.need || ask.need == 0);
        let spare_until_ms = match ask.give_back {
            _ if ask.refundable && granted > 0 => now_ms + HAND_BACK_MS,
            _ if ask.refundable => holder.spare_until_ms,
            _ if has_spare && ask.window_ms >= SHORTEST_WINDOW_MS => now_ms + HAND_BACK_MS,
            None if ask.want == 0 => holder.spare_until_ms,
            _ => 0,
        };
        Holder { last_granted: granted, leased: holder.leased - returned + granted, spare_until_ms, ..holder }
    }

    fn reserve(&self, seats: &Seats, ask: &LeaseRequest, now_ms: u64) -> Reserve {
        let mut reserve = Reserve::default();
        for (name, seat) in &seats.seats {
            let has_given_up = self.holders.get(name).is_some_and(|holder| holder.has_given_up_share);
            let came_later = self.hot.is_some_and(|(entry, _)| seat.joined_at_entry >= entry);
            if has_given_up || came_later || seat.until_ms + ask.window_ms <= self.ends_ms {
                continue;
            }
            let is_overdue = self.hot.is_some_and(|(_, since_ms)| now_ms >= since_ms + CALL_IN_MS);
            if now_ms < seat.until_ms && !is_overdue {
                reserve.live += 1;
            } else {
                reserve.lost += 1;
            }
        }
        reserve
    }
}

/// A lease is what waiting requests need, or more if the replica wants it, up to an equal share of what is left. One
/// share is kept for a replica that has not asked yet. So leases shrink to nothing as the bucket empties.
pub(super) fn lease_size(ask: &LeaseRequest, taken: u64, shares: u64) -> u64 {
    let available = ask.limit.saturating_sub(taken);
    let [need, want] = [ask.need, ask.want].map(|amount| amount.saturating_sub(ask.spent));
    want.min(available / shares).max(need).min(available)
}
