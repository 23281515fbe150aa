//! Standing shares, which let a lightly used bucket's requests pass with no call, and keep its limit exact.
//!
//! A replica that has a *seat* may have spent a small share of any bucket that the hub has not heard of yet. The hub
//! keeps that much back for each seat. A bucket is *hot* once it could not afford that for the most seats there can
//! be. The hub then puts it in a log, which seats poll. Each stops spending its share, and says so, and the hub leases
//! that share out instead. A new seat reads the whole log before it spends anything.
//!
//! A seat that lapses may have spent its share, which therefore stays kept back in every window that was open then.
//!
//! A Gateway's buckets are in 16 parts, by their first digit. Each part has its own seats and log, because one script
//! in a store can reach only one part.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::LeaseRequest;

pub const PARTS: usize = 16;
/// The most that are live, and also the most lapsed ones that are remembered.
pub const MAX_SEATS: usize = 16;
pub const SEAT_MS: u64 = 3_000;
/// The most entries of one part's log in a reply.
pub const PAGE: usize = 32;
const MAX_ENTRIES: usize = 16_384;

/// In a shorter window, shares could not be called in soon enough.
pub const SHORTEST_WINDOW_MS: u64 = 10_000;
/// In a longer one, quota headers would be stale for too long, and too many seats would lapse.
pub const LONGEST_WINDOW_MS: u64 = 3_600_000;
pub const LARGEST_SHARE: u64 = 8;

/// All seats together have at most half of a bucket.
pub fn standing_share(limit: u64, window_ms: u64) -> u64 {
    let fits = (SHORTEST_WINDOW_MS..=LONGEST_WINDOW_MS).contains(&window_ms);
    if fits { (limit / (2 * MAX_SEATS as u64)).min(LARGEST_SHARE) } else { 0 }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Poll {
    pub positions: [Position; PARTS],
    /// The replica has reported all that it has spent, and spends no more.
    pub resigns: bool,
}

/// How far a replica has read one part's log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// When the seat was made. For any other seat the log is read from its start.
    pub seat: u64,
    pub entry: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SeatGrant {
    pub position: Position,
    /// Once it has noted `hot`, the replica may spend standing shares for [`SEAT_MS`].
    pub may_spend: bool,
    /// The log has more.
    pub has_more: bool,
    pub hot: Vec<HotBucket>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HotBucket {
    pub bucket: String,
    pub owner: u64,
    pub limit: u64,
    pub window_ms: u64,
    pub ttl_ms: u64,
    /// The hub keeps a share of it back for this seat.
    pub called_in: bool,
}

/// The hub's book of one part. It has no I/O; the store in Valkey does the same in a script.
#[derive(Default)]
pub struct Seats {
    pub(super) seats: BTreeMap<Box<str>, Seat>,
    log: VecDeque<Entry>,
    last_entry: u64,
    /// Until then a bucket is hot that the full log has dropped, so nobody may spend a share.
    incomplete_until_ms: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Seat {
    made_ms: u64,
    pub(super) until_ms: u64,
    /// It never had a share of the buckets up to this entry.
    pub(super) joined_at_entry: u64,
    sequence: u64,
}

struct Entry {
    number: u64,
    ends_ms: u64,
    bucket: HotBucket,
}

impl Seats {
    pub fn poll(&mut self, replica: &str, sequence: u64, poll: &Poll, part: usize, now_ms: u64) -> SeatGrant {
        let known = self.seats.get(replica).copied();
        if poll.resigns {
            // A late copy must not end a seat that has been taken again since.
            if known.is_some_and(|seat| seat.sequence < sequence) {
                self.seats.remove(replica);
            }
            return SeatGrant::default();
        }
        let others = self.seats.iter().filter(|(name, seat)| &***name != replica && now_ms < seat.until_ms);
        if others.count() >= MAX_SEATS {
            return SeatGrant::default();
        }
        let new = Seat { made_ms: now_ms, until_ms: 0, joined_at_entry: self.last_entry, sequence };
        let seat = known.unwrap_or(new);
        self.seats.insert(
            replica.into(),
            Seat { until_ms: now_ms + SEAT_MS, sequence: seat.sequence.max(sequence), ..seat },
        );
        if self.seats.len() > 2 * MAX_SEATS
            && let Some(oldest) = self.seats.values().map(|seat| seat.until_ms).min()
        {
            self.seats.retain(|_, seat| seat.until_ms > oldest);
        }

        let stated = poll.positions.get(part).filter(|position| position.seat == seat.made_ms);
        let read = stated.map_or(0, |position| position.entry);
        let unread = self.log.range(self.log.partition_point(|entry| entry.number <= read)..);
        let has_more = unread.len() > PAGE;
        let page: Vec<&Entry> = unread.take(PAGE).collect();
        let entry = page.last().filter(|_| has_more).map_or(self.last_entry, |entry| entry.number);
        let hot = page.into_iter().filter(|entry| now_ms < entry.ends_ms).map(|entry| HotBucket {
            ttl_ms: entry.ends_ms - now_ms,
            called_in: entry.number > seat.joined_at_entry,
            ..entry.bucket.clone()
        });
        let may_spend = entry >= seat.joined_at_entry && now_ms >= self.incomplete_until_ms;
        let position = Position { seat: seat.made_ms, entry };
        SeatGrant { position, may_spend, has_more, hot: hot.collect() }
    }

    /// Returns the number of the new entry.
    pub(super) fn log_as_hot(&mut self, ask: &LeaseRequest, ends_ms: u64, now_ms: u64) -> u64 {
        while self.log.pop_front_if(|entry| entry.ends_ms <= now_ms).is_some() {}
        if self.log.len() >= MAX_ENTRIES
            && let Some(dropped) = self.log.pop_front()
        {
            self.incomplete_until_ms = self.incomplete_until_ms.max(dropped.ends_ms);
        }
        self.last_entry += 1;
        let LeaseRequest { owner, limit, window_ms, .. } = *ask;
        let bucket =
            HotBucket { bucket: ask.bucket.clone(), owner, limit, window_ms, ttl_ms: 0, called_in: false };
        self.log.push_back(Entry { number: self.last_entry, ends_ms, bucket });
        self.last_entry
    }
}

#[cfg(test)]
mod tests {
    #[cfg(target_arch = "wasm32")]
    use wasm_bindgen_test::wasm_bindgen_test as test;

    use super::*;

    /// Polls as a replica does, and returns the last grant and how many hot buckets it has been told of.
    fn read_to_the_end(seats: &mut Seats, now_ms: u64) -> (SeatGrant, usize) {
        let (mut poll, mut told) = (Poll::default(), 0);
        loop {
            let grant = seats.poll("new", 1, &poll, 0, now_ms);
            (poll.positions[0], told) = (grant.position, told + grant.hot.len());
            if !grant.has_more {
                return (grant, told);
            }
            assert!(!grant.may_spend, "it has not heard of every hot bucket yet");
        }
    }

    #[test]
    fn a_new_seat_may_spend_only_once_it_knows_every_hot_bucket() {
        for (count, may_spend) in [(MAX_ENTRIES, true), (MAX_ENTRIES + 1, false)] {
            let mut seats = Seats::default();
            for _ in 0..count {
                seats.log_as_hot(&LeaseRequest::default(), 60_000, 1);
            }
            let (grant, told) = read_to_the_end(&mut seats, 1);
            assert_eq!((grant.may_spend, told), (may_spend, MAX_ENTRIES));
            assert!(read_to_the_end(&mut seats, 60_000).0.may_spend);
        }
    }

    #[test]
    fn there_are_only_so_many_seats_until_one_lapses() {
        let mut seats = Seats::default();
        let mut take =
            |name: usize, now_ms| seats.poll(&name.to_string(), 1, &Poll::default(), 0, now_ms).may_spend;
        assert!((0..MAX_SEATS).all(|name| take(name, 1)));
        assert_eq!([take(MAX_SEATS, SEAT_MS), take(MAX_SEATS, SEAT_MS + 1)], [false, true]);
    }
}
