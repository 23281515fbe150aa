//! When the current day, week, month or year ends in a time zone.

use std::cell::Cell;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::{Offset, TimeZone};
use postern_shared::config::{OffsetSpan, Period, TimeZoneRules};
use postern_shared::expr::ParseError;

const DAY_SECONDS: i64 = 86_400;

pub(super) struct Calendar {
    period: Period,
    zone: TimeZone,
    exceptions: Vec<OffsetSpan>,
    /// The time that was last worked on, and the end of its period.
    known_ms: Cell<(u64, u64)>,
}

impl Calendar {
    pub(super) fn load(period: Period, rules: Option<&TimeZoneRules>) -> Result<Self, ParseError> {
        let zone = rules.map_or(Ok(TimeZone::UTC), |rules| TimeZone::posix(&rules.rule));
        Ok(Self {
            period,
            zone: zone.map_err(|_| ParseError {
                message: "the rule of a time zone cannot be read".to_owned(),
                hint: None,
            })?,
            exceptions: rules.map(|rules| rules.exceptions.clone()).unwrap_or_default(),
            known_ms: Cell::new((0, 0)),
        })
    }

    pub(super) fn period_end_ms(&self, now_ms: u64) -> u64 {
        let (from_ms, end_ms) = self.known_ms.get();
        if (from_ms..end_ms).contains(&now_ms) {
            return end_ms;
        }
        // Only a clock that is past the year 9999 has no date. It gets one period that never ends.
        let end = self.period_end((now_ms / 1000).cast_signed());
        let end_ms = end.map_or(u64::MAX - 1, |second| second.unsigned_abs() * 1000);
        self.known_ms.set((now_ms, end_ms));
        end_ms
    }

    fn period_end(&self, now: i64) -> Option<i64> {
        let local = now + self.offset(now);
        let today: Date = Offset::UTC.to_datetime(Timestamp::from_second(local).ok()?).date();
        let days_left = match self.period {
            Period::Day => 1,
            Period::Week => 7 - i64::from(today.weekday().to_monday_zero_offset()),
            Period::Month => i64::from(today.days_in_month() - today.day()) + 1,
            Period::Year => i64::from(today.days_in_year() - today.day_of_year()) + 1,
        };
        let midnight = (local.div_euclid(DAY_SECONDS) + days_left) * DAY_SECONDS;
        // Where clocks change at midnight, it comes twice or never. The day starts when it is first reached.
        [midnight - DAY_SECONDS, midnight + DAY_SECONDS]
            .map(|nearby| midnight - self.offset(nearby))
            .into_iter()
            .filter(|start| *start > now && start + self.offset(*start) >= midnight)
            .min()
    }

    /// How many seconds the zone is ahead of UTC at that time.
    fn offset(&self, second: i64) -> i64 {
        let exception = self.exceptions.iter().find(|OffsetSpan(from, to, _)| (*from..*to).contains(&second));
        let by_rule = || Timestamp::from_second(second).map_or(0, |time| self.zone.to_offset(time).seconds());
        exception.map_or_else(by_rule, |OffsetSpan(.., offset)| *offset).into()
    }
}
