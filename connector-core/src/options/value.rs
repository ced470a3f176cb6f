use std::fmt::{self, Display};
use std::time::Duration;

/// A type that an option can have.
pub trait OptionValue: Sized + 'static {
    /// The type's name in `describe`.
    fn kind() -> String;

    /// Reads a value. The error completes "must be ...", and never repeats `text`, which may be secret.
    fn parse(text: &str) -> Result<Self, String>;
}

/// Declares an enum that an option can have. Its spellings ignore letter case.
///
/// ```
/// connector_core::option_enum! {
///     enum Mode { Connect = "connect", Listen = "listen" }
/// }
/// assert_eq!(Mode::Listen.to_string(), "listen");
/// ```
#[macro_export]
macro_rules! option_enum {
    ($(#[$doc:meta])* $vis:vis enum $name:ident {
        $($(#[$variant_doc:meta])* $variant:ident = $text:literal),+ $(,)?
    }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        $vis enum $name { $($(#[$variant_doc])* $variant),+ }

        impl $crate::options::OptionValue for $name {
            fn kind() -> String {
                [$($text),+].join(", ")
            }

            fn parse(text: &str) -> ::std::result::Result<Self, String> {
                $(if text.trim().eq_ignore_ascii_case($text) { return Ok(Self::$variant); })+
                Err(format!("one of {}", <Self as $crate::options::OptionValue>::kind()))
            }
        }

        impl ::std::fmt::Display for $name {
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                f.write_str(match self { $(Self::$variant => $text),+ })
            }
        }
    };
}

impl OptionValue for String {
    fn kind() -> String {
        "text".into()
    }

    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.to_owned())
    }
}

impl OptionValue for bool {
    fn kind() -> String {
        "boolean".into()
    }

    fn parse(text: &str) -> Result<Self, String> {
        text.trim().to_ascii_lowercase().parse().map_err(|_| "true or false".into())
    }
}

macro_rules! whole_numbers {
    ($($number:ty),+) => {$(
        impl OptionValue for $number {
            fn kind() -> String {
                "integer".into()
            }

            fn parse(text: &str) -> Result<Self, String> {
                text.trim().parse().map_err(|_| match (Self::MIN, Self::BITS) {
                    (0, 32..) => "a whole number that isn't negative".into(),
                    (_, 64) => "a whole number".into(),
                    _ => format!("a whole number from {} to {}", Self::MIN, Self::MAX),
                })
            }
        }
    )+};
}
whole_numbers!(u8, u16, u32, u64, usize, i32, i64);

impl OptionValue for f64 {
    fn kind() -> String {
        "number".into()
    }

    fn parse(text: &str) -> Result<Self, String> {
        text.trim().parse().ok().filter(|number: &f64| number.is_finite()).ok_or("a number".into())
    }
}

/// A list, split at `;` as in Flink, or at `,`.
impl OptionValue for Vec<String> {
    fn kind() -> String {
        "list".into()
    }

    fn parse(text: &str) -> Result<Self, String> {
        let items = text.split([';', ',']).map(str::trim).filter(|item| !item.is_empty());
        Ok(items.map(str::to_owned).collect())
    }
}

/// A whole number, and the unit after it in lower case.
fn number_and_unit(text: &str) -> Option<(u64, String)> {
    let text = text.trim();
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    Some((number.parse().ok()?, unit.trim().to_lowercase()))
}

/// Flink's spelling: `10 s`, `5min`, `PT1M`. A bare number is milliseconds.
impl OptionValue for Duration {
    fn kind() -> String {
        "duration".into()
    }

    fn parse(text: &str) -> Result<Self, String> {
        const CENTURY: Duration = Duration::from_secs(36_525 * 86_400);
        let with_unit = || {
            let (number, unit) = number_and_unit(text)?;
            let seconds = |unit: u64| number.checked_mul(unit).map(Duration::from_secs);
            match unit.as_str() {
                "d" | "day" | "days" => seconds(86_400),
                "h" | "hour" | "hours" => seconds(3600),
                "m" | "min" | "minute" | "minutes" => seconds(60),
                "s" | "sec" | "secs" | "second" | "seconds" => seconds(1),
                "" | "ms" | "milli" | "millis" | "millisecond" | "milliseconds" => {
                    Some(Duration::from_millis(number))
                }
                "µs" | "micro" | "micros" | "microsecond" | "microseconds" => {
                    Some(Duration::from_micros(number))
                }
                "ns" | "nano" | "nanos" | "nanosecond" | "nanoseconds" => {
                    Some(Duration::from_nanos(number))
                }
                _ => None,
            }
        };
        let iso = || {
            let span = jiff::fmt::temporal::SpanParser::new().parse_span(text.trim()).ok()?;
            span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
        };
        // The cap keeps every deadline that is computed from an option from overflowing.
        let duration = with_unit().or_else(iso).map(|duration| duration.min(CENTURY));
        duration.ok_or("a duration such as 500 ms, 10 s, 5 min, 1 h or 1 d".into())
    }
}

/// A number of bytes, spelt as in Flink: `64 mb`, in powers of 1024.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ByteSize(pub u64);

impl OptionValue for ByteSize {
    fn kind() -> String {
        "size".into()
    }

    fn parse(text: &str) -> Result<Self, String> {
        let bytes = number_and_unit(text).and_then(|(number, unit)| {
            number.checked_mul(match unit.as_str() {
                "" | "b" | "bytes" => 1,
                "k" | "kb" | "kibibytes" => 1 << 10,
                "m" | "mb" | "mebibytes" => 1 << 20,
                "g" | "gb" | "gibibytes" => 1 << 30,
                "t" | "tb" | "tebibytes" => 1 << 40,
                _ => return None,
            })
        });
        bytes.map(Self).ok_or("a size such as 512 kb, 64 mb or 1 gb".into())
    }
}

impl Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let step = if self.0 == 0 { 0 } else { (self.0.trailing_zeros() / 10).min(4) };
        let unit = ["bytes", "kb", "mb", "gb", "tb"][step as usize];
        write!(f, "{} {unit}", self.0 >> (10 * step))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_follow_flink() {
        let millis = |text| Duration::parse(text).ok().map(|duration| duration.as_millis());
        let good = ["250", "2 S", "1m", "PT1M", "P1D"].map(millis);
        assert_eq!(good, [250, 2000, 60_000, 60_000, 86_400_000].map(Some));
        assert_eq!(["1.5 s", "-1 s", "2 mins", "soon", ""].map(millis), [None; 5]);
    }

    #[test]
    fn sizes_follow_flink() {
        assert_eq!(ByteSize::parse("64MB"), Ok(ByteSize(64 << 20)));
        assert_eq!(ByteSize(64 << 20).to_string(), "64 mb");
        assert!(ByteSize::parse("1 MiB").is_err() && ByteSize::parse("99999999999 tb").is_err());
    }
}
