//! Writes dates, times and timestamps.

use std::ops::Range;

use super::Out;
use super::digits::split;
use super::scan::put;
use super::time::{DAY, Moment, civil_from_days};

/// How many digits to write after the seconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fraction {
    /// As many as aren't trailing zeros, as the formats do.
    Trimmed,
    /// Exactly this many, as `CAST` does.
    Digits(u8),
}

/// Puts three numbers below 100 in the places of the zeros of a `pattern` like `00:00:00`.
#[inline(always)]
fn spread([first, second, third]: [u32; 3], pattern: &[u8; 8]) -> [u8; 8] {
    let numbers = u64::from(first) | u64::from(second) << 24 | u64::from(third) << 48;
    let tens = ((numbers * 103) >> 10) & 0x000F_0000_0F00_000F;
    (tens | (numbers - tens * 10) << 8 | u64::from_le_bytes(*pattern)).to_le_bytes()
}

/// The years 0 to 9999, and the bytes of a date in them.
const USUAL_DAYS: Range<i32> = -719_528..2_932_897;
const DATE_LENGTH: usize = 10;

#[inline(always)]
fn put_date(room: &mut [u8], days: i32) {
    let (year, month, day) = civil_from_days(days);
    let year = year as u32;
    put(room, 0, spread([year / 100, 0, 0], b"00-00-00"));
    put(room, 2, spread([year % 100, month, day], b"00-00-00"));
}

/// The fraction of each millisecond, and its length without trailing zeros.
static MILLIS: [([u8; 4], u8); 1024] = {
    let (mut table, mut millis) = ([([0; 4], 0); _], 1);
    while millis < 1000 {
        let (first, second, third) =
            ((millis / 100) as u8, (millis / 10 % 10) as u8, (millis % 10) as u8);
        let length = if third > 0 { 4 } else { 2 + (second > 0) as u8 };
        table[millis] = ([b'.', b'0' + first, b'0' + second, b'0' + third], length);
        millis += 1;
    }
    table
};

/// Gives the length, and needs room for 18 bytes.
#[inline(always)]
fn put_clock(room: &mut [u8], moment: Moment, fraction: Fraction) -> usize {
    let seconds = moment.seconds.rem_euclid(DAY) as u32;
    put(room, 0, spread([seconds / 3600, seconds / 60 % 60, seconds % 60], b"00:00:00"));
    if fraction == Fraction::Trimmed && moment.nanos.is_multiple_of(1_000_000) {
        let (text, length) = MILLIS[(moment.nanos / 1_000_000) as usize % MILLIS.len()];
        put(room, 8, text);
        return 8 + usize::from(length);
    }
    let (digits, ninth) = (split((moment.nanos / 10).into()), (moment.nanos % 10) as u8);
    room[8] = b'.';
    put(room, 9, (digits | u64::from_le_bytes(*b"00000000")).to_le_bytes());
    room[17] = b'0' + ninth;
    let count = match fraction {
        Fraction::Digits(wanted) => usize::from(wanted.min(9)),
        Fraction::Trimmed if ninth > 0 => 9,
        Fraction::Trimmed => 8 - digits.leading_zeros() as usize / 8,
    };
    8 + usize::from(count > 0) + count
}

/// Appends `2024-03-05`.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn write_date(days: i32, out: &mut impl Out) {
    if !USUAL_DAYS.contains(&days) {
        return out.long(|out| write_far_date(days, out));
    }
    out.short::<16>(
        #[inline(always)]
        |room| {
            put_date(room, days);
            DATE_LENGTH
        },
    );
}

#[cold]
fn write_far_date(days: i32, out: &mut Vec<u8>) {
    let (year, month, day) = civil_from_days(days);
    out.extend_from_slice(format!("{year:+05}-{month:02}-{day:02}").as_bytes());
}

/// Appends `07:08:09.1`, from nanoseconds since midnight.
#[inline]
pub fn write_time(nanos: i64, fraction: Fraction, out: &mut impl Out) {
    write_clock(Moment::from_nanos(nanos), fraction, out);
}

/// Appends the time of day of `moment`, as [`write_time`] does.
#[inline(always)]
pub fn write_clock(moment: Moment, fraction: Fraction, out: &mut impl Out) {
    out.short::<32>(
        #[inline(always)]
        |room| put_clock(room, moment, fraction),
    );
}

/// Appends the date, `separator` and the time.
#[inline]
pub fn write_timestamp(moment: Moment, separator: u8, fraction: Fraction, out: &mut Vec<u8>) {
    write_date(moment.date(), out);
    out.push(separator);
    write_clock(moment, fraction, out);
}

/// Writes one column's timestamps as the formats do. Neighbours mostly share a day, so it keeps
/// the last day's text.
#[derive(Debug, Clone)]
pub struct TimestampWriter {
    quote: u8,
    separator: u8,
    midnight: i64,
    /// The quote, the date and the separator.
    day: [u8; 16],
}

impl TimestampWriter {
    /// A writer that puts `quote` around a timestamp, and `separator` before its clock.
    pub fn new(quote: u8, separator: u8) -> Self {
        let mut writer = Self { quote, separator, midnight: 0, day: [quote; 16] };
        writer.turn_to(0);
        writer
    }

    /// Appends `moment`, with a `Z` if it's an instant.
    #[inline(always)]
    pub fn write(&mut self, moment: Moment, is_instant: bool, out: &mut impl Out) {
        let is_today = (moment.seconds.wrapping_sub(self.midnight) as u64) < DAY as u64;
        if !is_today && self.turn_to(moment.date()).is_none() {
            return out.long(|out| self.write_far(moment, is_instant, out));
        }
        let seconds = (moment.seconds.wrapping_sub(self.midnight) as u32).into();
        out.short::<32>(
            #[inline(always)]
            |room| {
                const CLOCK: usize = DATE_LENGTH + 2;
                put(room, 0, self.day);
                let end = CLOCK
                    + put_clock(
                        &mut room[CLOCK..],
                        Moment { seconds, ..moment },
                        Fraction::Trimmed,
                    );
                room[end] = b'Z';
                room[end + usize::from(is_instant)] = self.quote;
                end + usize::from(is_instant) + 1
            },
        );
    }

    #[cold]
    fn write_far(&self, moment: Moment, is_instant: bool, out: &mut Vec<u8>) {
        out.push(self.quote);
        write_timestamp(moment, self.separator, Fraction::Trimmed, out);
        out.extend(is_instant.then_some(b'Z').into_iter().chain([self.quote]));
    }

    #[inline]
    fn turn_to(&mut self, days: i32) -> Option<()> {
        USUAL_DAYS.contains(&days).then(|| put_date(&mut self.day[1..], days))?;
        self.day[DATE_LENGTH + 1] = self.separator;
        self.midnight = i64::from(days) * DAY;
        Some(())
    }
}
