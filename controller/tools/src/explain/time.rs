//! The times that people give for a request.

use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, Zoned};

/// A time with no offset is in this machine's zone. One with no date is the last time that the clock showed it.
pub fn parse_time(text: &str) -> Result<Timestamp, &'static str> {
    let local = || text.parse::<DateTime>().ok()?.to_zoned(TimeZone::system()).ok();
    let latest = || {
        let now = Zoned::now();
        let today = now.with().time(text.parse::<Time>().ok()?).build().ok()?;
        if today > now { today.yesterday().ok() } else { Some(today) }
    };
    let time = text.parse().ok().or_else(|| local().or_else(latest).map(|zoned| zoned.timestamp()));
    time.filter(|time| *time >= Timestamp::UNIX_EPOCH)
        .ok_or("write it like 14:02, 2026-03-01T14:02 or 2026-03-01T14:02:00Z")
}
