use std::fmt::{self, Display};

use jiff::tz::{Offset, TimeZone};

use crate::options::OptionValue;
use crate::text::Moment;

/// A time zone, as in `table.local-time-zone`: `UTC`, `Europe/Oslo` or `GMT+05:30`.
#[derive(Debug, Clone)]
pub struct Zone {
    rules: TimeZone,
    /// The offset in seconds of a zone that has only one, which saves a lookup for each value.
    fixed: Option<i32>,
}

impl Zone {
    /// Coordinated Universal Time, the default.
    pub const UTC: Self = Self { rules: TimeZone::UTC, fixed: Some(0) };

    /// What this zone's clocks show at `instant`.
    #[inline]
    pub fn to_wall_clock(&self, instant: Moment) -> Moment {
        let offset = self.fixed.unwrap_or_else(|| self.rules.to_offset(to_jiff(instant)).seconds());
        instant.plus_seconds(offset.into())
    }

    /// The instant at which this zone's clocks show `wall_clock`. As in Java, a repeated time is
    /// the earlier one, and a skipped time moves forward by the length of the gap.
    #[inline]
    pub fn to_instant(&self, wall_clock: Moment) -> Moment {
        use jiff::tz::AmbiguousOffset::{Fold, Gap, Unambiguous};
        let offset =
            self.fixed.unwrap_or_else(|| {
                let civil = Offset::UTC.to_datetime(to_jiff(wall_clock));
                let (Unambiguous { offset }
                | Gap { before: offset, .. }
                | Fold { before: offset, .. }) = self.rules.to_ambiguous_timestamp(civil).offset();
                offset.seconds()
            });
        wall_clock.plus_seconds((-offset).into())
    }
}

fn to_jiff(moment: Moment) -> jiff::Timestamp {
    let nearest = if moment.seconds < 0 { jiff::Timestamp::MIN } else { jiff::Timestamp::MAX };
    jiff::Timestamp::from_second(moment.seconds).unwrap_or(nearest)
}

impl Default for Zone {
    fn default() -> Self {
        Self::UTC
    }
}

impl Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.rules.iana_name(), self.rules.to_fixed_offset()) {
            (Some(name), _) => f.write_str(name),
            (None, offset) => write!(f, "GMT{}", offset.unwrap_or(Offset::UTC)),
        }
    }
}

impl OptionValue for Zone {
    fn kind() -> String {
        "time zone".into()
    }

    fn parse(text: &str) -> Result<Self, String> {
        let suffix = text.strip_prefix("GMT").or(text.strip_prefix("UTC")).unwrap_or(text);
        let rules = match crate::text::parse_offset(suffix) {
            Some(seconds) => Offset::from_seconds(seconds).map(TimeZone::fixed),
            None => TimeZone::get(text),
        };
        let rules = rules.map_err(|_| "a time zone such as UTC, Europe/Oslo or GMT+05:30")?;
        Ok(Self { fixed: rules.to_fixed_offset().ok().map(Offset::seconds), rules })
    }
}
