//! Dates and times as people and spreadsheets write them.

use std::sync::Once;

use super::time::Scanner;
use super::{DateOrder, ValueError, days_from_civil};

const MONTHS: &str =
    "january february march april may june july august september october november december";
const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday";
const SEPARATORS: &[u8] = b" ,-./";

/// One of the three parts of a date.
#[derive(Clone, Copy)]
enum Part {
    Year(u32),
    MonthName(u32),
    Number(u32),
}

impl Scanner<'_> {
    /// Reads `14.03.2026`, `03/14/2026`, `14-Mar-2026` or `Sat, March 14th, 2026`.
    pub(super) fn written_date(&mut self, order: Option<DateOrder>) -> Result<i32, ValueError> {
        use Part::{MonthName, Number, Year};
        self.name_among(WEEKDAYS);
        let first = self.part()?;
        let dotted = self.0.starts_with(b".");
        let (year, month, day) = match (first, self.part()?, self.part()?) {
            (Year(year), MonthName(month) | Number(month), Number(day))
            | (MonthName(month), Number(day), Year(year))
            | (Number(day), MonthName(month), Year(year)) => (year, month, day),
            (Number(first), Number(second), Year(year)) => {
                // Where dates are written with dots, the day comes first.
                let order = order.or(dotted.then_some(DateOrder::DayFirst));
                match order.map_or_else(|| only_order(first, second), Ok)? {
                    DateOrder::DayFirst => (year, second, first),
                    DateOrder::MonthFirst => (year, first, second),
                }
            }
            (Number(_) | MonthName(_), Number(_) | MonthName(_), Number(_)) => {
                return Err(ValueError::ShortYear);
            }
            _ => return Err(ValueError::Malformed),
        };
        self.eat(b",");
        self.eat_word(" at");
        days_from_civil(year as i32, month, day)
    }

    /// The `hour` on a 24-hour clock, if `AM` or `PM` comes next.
    pub(super) fn half_of_day(&mut self, hour: u32) -> Result<u32, ValueError> {
        let mut ahead = Scanner(self.0);
        // Browsers and Java put a narrow no-break space here.
        let _ = ahead.eat(b" ") || ahead.eat_word("\u{202f}");
        let Some(half) = ["am", "pm", "a.m.", "p.m."].iter().position(|word| ahead.eat_word(word))
        else {
            return Ok(hour);
        };
        self.0 = ahead.0;
        match hour {
            1..=12 => Ok(hour % 12 + 12 * (half as u32 % 2)),
            _ => Err(ValueError::NoSuchTime),
        }
    }

    fn part(&mut self) -> Result<Part, ValueError> {
        while self.eat(SEPARATORS) {}
        if let Some(month) = self.name_among(MONTHS) {
            return Ok(Part::MonthName(month));
        }
        match self.0.iter().take_while(|byte| byte.is_ascii_digit()).count() {
            4 => self.number(4, 4).map(Part::Year),
            1 | 2 => {
                let number = self.number(1, 2)?;
                let _ = ["st", "nd", "rd", "th"].iter().any(|suffix| self.eat_word(suffix));
                Ok(Part::Number(number))
            }
            _ => Err(ValueError::Malformed),
        }
    }

    /// Takes at least three letters of one of `names`, and gives its number, counted from 1.
    fn name_among(&mut self, names: &str) -> Option<u32> {
        let length = self.0.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
        let (word, rest) = (length >= 3).then_some(self.0.split_at(length))?;
        let starts_with_word = |name: &str| {
            name.as_bytes().get(..length).is_some_and(|start| start.eq_ignore_ascii_case(word))
        };
        let index = names.split(' ').position(starts_with_word)?;
        self.0 = rest;
        Some(index as u32 + 1)
    }

    fn eat_word(&mut self, word: &str) -> bool {
        let found = self.0.split_at_checked(word.len());
        let found = found.filter(|(start, _)| start.eq_ignore_ascii_case(word.as_bytes()));
        found.map(|(_, rest)| self.0 = rest).is_some()
    }
}

/// The order of a date that has only one reading. Its neighbours may have two, so say so early.
fn only_order(first: u32, second: u32) -> Result<DateOrder, ValueError> {
    static WARNING: Once = Once::new();
    WARNING.call_once(|| {
        tracing::warn!(
            "some dates end with their year; one such as 03/04/2026 can't be read until \
             `csv.date-order` or `json.date-order` is DMY or MDY"
        );
    });
    match (first, second) {
        (13.., _) => Ok(DateOrder::DayFirst),
        _ if second > 12 || first == second => Ok(DateOrder::MonthFirst),
        _ => Err(ValueError::AmbiguousDate),
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Locale, parse_time, parse_timestamp};
    use super::*;
    use crate::column::Value;

    fn read(text: &str, date_order: Option<DateOrder>) -> Result<String, ValueError> {
        let locale = Locale { date_order, written_dates: true, ..Locale::default() };
        parse_timestamp(text, &locale).map(|moment| Value::Timestamp(moment).to_string())
    }

    #[test]
    fn a_date_with_one_reading_needs_no_option() {
        let dates = "2026/03/14|2026.3.14|14.03.2026|14/3/2026|03/14/2026|14-Mar-2026|14 MARCH 2026|\
                     Mar. 14, 2026|Saturday, March 14th, 2026|2026-Mar-14|3/14/2026 12:00 AM";
        for text in dates.split('|') {
            assert_eq!(read(text, None).as_deref(), Ok("2026-03-14 00:00:00"), "{text}");
        }
        let evenings = "2026-03-14 9:30 pm|March 14, 2026 at 9:30\u{202f}PM|14.03.2026, 21:30|\
                        Sat, 14 Mar 2026 22:30:00 +0100";
        for text in evenings.split('|') {
            assert_eq!(read(text, None).as_deref(), Ok("2026-03-14 21:30:00"), "{text}");
        }
        assert_eq!(parse_time("12:05 PM", 0), parse_time("12:05", 0));
        assert_eq!(parse_time("13:05 AM", 0), Err(ValueError::NoSuchTime));
    }

    #[test]
    fn a_date_with_two_readings_needs_the_option_and_the_option_wins() {
        use DateOrder::{DayFirst, MonthFirst};
        assert_eq!(read("03/04/2026", None), Err(ValueError::AmbiguousDate));
        assert_eq!(read("03/04/2026", Some(DayFirst)).unwrap(), "2026-04-03 00:00:00");
        assert_eq!(read("03.04.2026", Some(MonthFirst)).unwrap(), "2026-03-04 00:00:00");
        assert_eq!(read("03/14/2026", Some(DayFirst)), Err(ValueError::NoSuchTime));
        assert_eq!(read("14/03/26", Some(DayFirst)), Err(ValueError::ShortYear));
    }

    #[test]
    fn casts_read_no_written_dates() {
        assert_eq!(parse_timestamp("14.03.2026", &Locale::default()), Err(ValueError::Malformed));
    }
}
