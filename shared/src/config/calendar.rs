//! Windows that follow the calendar.

use serde::{Deserialize, Serialize};

use super::is_default;

const HOUR_MS: u64 = 3_600_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Period {
    Day,
    /// It starts on Monday.
    Week,
    Month,
    Year,
}

impl Period {
    pub const ALL: [Self; 4] = [Self::Day, Self::Week, Self::Month, Self::Year];

    pub fn name(self) -> &'static str {
        match self {
            Self::Day => "day",
            Self::Week => "week",
            Self::Month => "month",
            Self::Year => "year",
        }
    }

    /// It has room for clocks that are put back. It is part of a bucket's name in a store, so it cannot change.
    pub fn longest_ms(self) -> u64 {
        let days = match self {
            Self::Day => 1,
            Self::Week => 7,
            Self::Month => 31,
            Self::Year => 366,
        };
        (24 * days + 3) * HOUR_MS
    }
}

/// A time zone's present and future, so that the filter needs no database of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TimeZoneRules {
    /// As in POSIX's `TZ` variable, such as `CET-1CEST,M3.5.0,M10.5.0/3`.
    pub rule: String,
    /// A few zones, such as Morocco's, change their clocks on days that no such rule can give.
    #[serde(skip_serializing_if = "is_default")]
    pub exceptions: Vec<OffsetSpan>,
}

/// From the first time until the second, in seconds since 1970, a zone is the third many seconds ahead of UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct OffsetSpan(pub i64, pub i64, pub i32);
