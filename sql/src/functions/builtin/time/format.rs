//! Writes a time by a pattern.

use connector_core::text::Out;
use connector_core::text::{Moment, civil_from_days};

use super::calendar::{american_week, days_since_sunday, iso_weekday, year_and_day};
use super::pattern::{Dialect, MONTHS, Pattern, Token, WEEKDAYS};

impl Pattern {
    /// Appends `wall_clock`. `offset` gives its seconds east of UTC.
    pub fn write(&self, wall_clock: Moment, offset: impl Fn() -> i64, out: &mut Vec<u8>) {
        let (year, month, day) = civil_from_days(wall_clock.date());
        let seconds = wall_clock.seconds.rem_euclid(86_400) as u32;
        for token in &self.tokens {
            // Nearly every pattern is made of the first few of these alone.
            match token {
                Token::Literal(text) if text.len() == 1 => out.push(text.as_bytes()[0]),
                Token::Field(b'y', 4) => write_padded(year.unsigned_abs(), 4, out),
                Token::Field(b'M', 2) => write_padded(month, 2, out),
                Token::Field(b'd', 2) => write_padded(day, 2, out),
                Token::Field(b'H', 2) => write_padded(seconds / 3600, 2, out),
                Token::Field(b'm', 2) => write_padded(seconds / 60 % 60, 2, out),
                Token::Field(b's', 2) => write_padded(seconds % 60, 2, out),
                Token::Field(letter, count) => {
                    self.write_field(*letter, *count, wall_clock, &offset, out)
                }
                Token::Literal(text) => out.extend_from_slice(text.as_bytes()),
                Token::Open | Token::Close => {}
            }
        }
    }

    #[inline(never)]
    fn write_field(
        &self,
        letter: u8,
        count: usize,
        wall_clock: Moment,
        offset: &dyn Fn() -> i64,
        out: &mut Vec<u8>,
    ) {
        let (date, nanos) = (wall_clock.date(), wall_clock.nanos);
        let (year, month, day) = civil_from_days(date);
        let seconds = wall_clock.seconds.rem_euclid(86_400) as u32;
        let (hour, is_modern) = (seconds / 3600, self.dialect == Dialect::Modern);
        let year_digits = |year: i32| {
            if count == 2 { year.unsigned_abs() % 100 } else { year.unsigned_abs() }
        };
        let name = |full: &'static str| match count {
            ..=3 => &full[..3],
            5 if is_modern => &full[..1],
            _ => full,
        };
        let text = match letter {
            b'M' | b'L' if count > 2 => name(MONTHS[month as usize - 1]),
            b'E' | b'e' if letter == b'E' || count > 2 => {
                name(WEEKDAYS[days_since_sunday(date) as usize])
            }
            b'Q' | b'q' if count == 3 => ["Q1", "Q2", "Q3", "Q4"][(month as usize - 1) / 3],
            b'Q' | b'q' if count == 4 => {
                ["1st quarter", "2nd quarter", "3rd quarter", "4th quarter"]
                    [(month as usize - 1) / 3]
            }
            b'a' => ["AM", "PM"][hour as usize / 12],
            b'G' if count == 4 && is_modern => "Anno Domini",
            b'G' => "AD",
            b'X' | b'x' | b'Z' => {
                let count = if is_modern || letter != b'Z' { count } else { 1 };
                return write_offset(offset(), letter, count, out);
            }
            _ => {
                let number = match letter {
                    b'u' if !is_modern => iso_weekday(date),
                    b'y' | b'u' => year_digits(year),
                    b'Y' => year_digits(american_week(date).0),
                    b'Q' | b'q' => month.div_ceil(3),
                    b'M' | b'L' => month,
                    b'w' => american_week(date).1,
                    b'W' => (day + 6 - days_since_sunday(date)).div_ceil(7),
                    b'd' => day,
                    b'D' => year_and_day(date).1,
                    b'e' => days_since_sunday(date) + 1,
                    b'H' => hour,
                    b'k' => (hour + 23) % 24 + 1,
                    b'K' => hour % 12,
                    b'h' => (hour + 11) % 12 + 1,
                    b'm' => seconds / 60 % 60,
                    b's' => seconds % 60,
                    b'S' if is_modern => nanos / 10u32.pow(9 - count as u32),
                    b'S' => nanos / 1_000_000,
                    _ => nanos,
                };
                return write_padded(number, count, out);
            }
        };
        out.extend_from_slice(text.as_bytes());
    }
}

#[inline(always)]
fn write_padded(number: u32, width: usize, out: &mut Vec<u8>) {
    let pair = |number: u32| [b'0' + (number / 10) as u8, b'0' + (number % 10) as u8];
    match (width, number) {
        (2, ..100) => out.first(&pair(number), 2),
        (4, ..10_000) => {
            out.first(&pair(number / 100), 2);
            out.first(&pair(number % 100), 2);
        }
        _ => {
            let digits = number.checked_ilog10().unwrap_or(0) as usize + 1;
            out.resize(out.len() + width.saturating_sub(digits), b'0');
            connector_core::text::write_int(number.into(), out);
        }
    }
}

fn write_offset(seconds: i64, letter: u8, count: usize, out: &mut Vec<u8>) {
    let minutes = (seconds.unsigned_abs() / 60) as u32;
    let (prefix, for_zero, has_colon) = match (letter, count) {
        (b'Z', ..4) => ("", None, false),
        (b'Z', 4) => ("GMT", Some("GMT"), true),
        (b'x', _) => ("", None, count == 3 || count == 5),
        _ => ("", Some("Z"), count == 3 || count == 5),
    };
    if let Some(text) = for_zero.filter(|_| seconds == 0) {
        return out.extend_from_slice(text.as_bytes());
    }
    out.extend_from_slice(prefix.as_bytes());
    out.push(if seconds < 0 { b'-' } else { b'+' });
    write_padded(minutes / 60, 2, out);
    if letter == b'Z' || count > 1 || !minutes.is_multiple_of(60) {
        out.extend(has_colon.then_some(b':'));
        write_padded(minutes % 60, 2, out);
    }
}
