//! The buckets whose standing shares this replica must not spend.
//!
//! Forgetting one would renew its share, so nothing here is ever evicted. Instead buckets are hashed to a fixed number
//! of cells, and a cell is closed for all of its buckets. That only makes their requests wait for the hub. Tenants are
//! hashed to separate sets of cells, so that one's hot buckets seldom close another's.

use crate::engine::bucket::Bucket;
use crate::engine::host::Host;
use crate::engine::shards::{update_words, words_of};

/// A cell stays closed this much longer than the hub is told, in case the call is slow.
const MARGIN_MS: u64 = 1_000;

/// Each shared value has up to 256 cells, as words: the time until which one is closed, and then a byte for its number.
fn place(bucket: &Bucket) -> (String, u8) {
    let [first, second, ..] = bucket.id;
    (["postern/1/h", &hex::encode([bucket.owner as u8, first])].concat(), second)
}

/// What the hub may be told. It is absent unless the cell is closed.
pub(super) fn closed_for_ms(host: &dyn Host, bucket: &Bucket, now_ms: u64) -> Option<u64> {
    let (key, cell) = place(bucket);
    let until_ms = words_of(&host.load(&key).value).into_iter().find(|word| *word as u8 == cell)? >> 8;
    (now_ms < until_ms).then(|| (until_ms - now_ms).saturating_sub(MARGIN_MS))
}

pub(super) fn close(host: &dyn Host, bucket: &Bucket, ttl_ms: u64, now_ms: u64) {
    let (key, cell) = place(bucket);
    let own = (now_ms + ttl_ms.min(bucket.rate.window_ms) + MARGIN_MS) << 8 | u64::from(cell);
    update_words(host, &key, |words| {
        words.retain(|word| now_ms < word >> 8);
        match words.iter_mut().find(|word| **word as u8 == cell) {
            Some(word) => *word = own.max(*word),
            None => words.push(own),
        }
    });
}
