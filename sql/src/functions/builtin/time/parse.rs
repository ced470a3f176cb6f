//! Reads a time by a pattern.

use connector_core::text::{Moment, civil_from_days, days_from_civil};

use super::calendar::year_and_day;
use super::pattern::{Dialect, MONTHS, Pattern, Token, WEEKDAYS};

/// What has been read so far, and the text that is left.
#[derive(Debug, Clone, Copy, Default)]
struct Reading<'a> {
    rest: &'a [u8],
    year: Option<u32>,
    month: Option<u32>,
    day: Option<u32>,
    day_of_year: Option<u32>,
    hour: u32,
    is_twelve_hour: bool,
    is_afternoon: Option<bool>,
    minute: u32,
    second: u32,
    nanos: u32,
    offset: Option<i64>,
}

impl Pattern {
    /// The wall clock that `text` spells, and its seconds east of UTC if it says.
    pub fn read(&self, text: &str) -> Option<(Moment, Option<i64>)> {
        let mut reading = Reading { rest: text.as_bytes(), ..Reading::default() };
        let mut before_optional = Vec::new();
        let mut tokens = self.tokens.iter().enumerate();
        while let Some((index, token)) = tokens.next() {
            let fits = match token {
                Token::Literal(literal) => reading.eat(literal.as_bytes()),
                Token::Field(letter, count) => {
                    reading.field(self, index, *letter, *count).is_some()
                }
                Token::Open => {
                    before_optional.push(reading);
                    true
                }
                Token::Close => before_optional.pop().is_some(),
            };
            if !fits {
                reading = before_optional.pop()?;
                let mut open = 1;
                tokens.find(|(_, token)| {
                    open += i32::from(**token == Token::Open) - i32::from(**token == Token::Close);
                    open == 0
                });
            }
        }
        let is_done = reading.rest.is_empty() || self.dialect == Dialect::Simple;
        Some((reading.finish().filter(|_| is_done)?, reading.offset))
    }

    /// Whether a number directly follows the token at `index`, so that only its width ends it.
    fn is_packed(&self, index: usize) -> bool {
        match self.tokens.get(index + 1) {
            Some(Token::Field(b'M' | b'L', count)) => *count < 3,
            Some(Token::Field(letter, _)) => !b"EaXxZ".contains(letter),
            _ => false,
        }
    }
}

impl Reading<'_> {
    fn eat(&mut self, text: &[u8]) -> bool {
        let found =
            self.rest.get(..text.len()).is_some_and(|start| start.eq_ignore_ascii_case(text));
        self.rest = &self.rest[if found { text.len() } else { 0 }..];
        found
    }

    fn number(&mut self, least: usize, most: usize) -> Option<u32> {
        let count = self.rest.iter().take(most).take_while(|byte| byte.is_ascii_digit()).count();
        let digits;
        (digits, self.rest) = self.rest.split_at(count);
        (count >= least)
            .then(|| digits.iter().fold(0, |number, digit| number * 10 + u32::from(digit - b'0')))
    }

    /// The place in `names` of the next word, which may be cut to three letters.
    fn name(&mut self, names: &[&str]) -> Option<u32> {
        let mut names = names.iter().map(|name| name.as_bytes());
        names
            .position(|name| self.eat(name) || self.eat(&name[..name.len().min(3)]))
            .map(|at| at as u32)
    }

    fn field(&mut self, pattern: &Pattern, index: usize, letter: u8, count: usize) -> Option<()> {
        match letter {
            b'M' | b'L' if count > 2 => self.month = Some(self.name(&MONTHS)? + 1),
            b'E' => _ = self.name(&WEEKDAYS)?,
            b'a' => self.is_afternoon = Some(self.name(&["AM", "PM"])? == 1),
            b'X' | b'x' | b'Z' => self.offset = Some(self.offset()?),
            _ => {
                let is_modern = pattern.dialect == Dialect::Modern;
                let is_fixed = pattern.is_packed(index) || is_modern && letter == b'S';
                let least = if is_fixed || is_modern { count } else { 1 };
                let before = self.rest.len();
                let number = self.number(least, if is_fixed { count } else { 9 })?;
                let digits = (before - self.rest.len()) as u32;
                match letter {
                    b'u' if !is_modern => {}
                    b'y' | b'u' if count == 2 && digits == 2 => {
                        self.year = Some(full_year(number, is_modern))
                    }
                    b'y' | b'u' => self.year = Some(number),
                    b'M' | b'L' => self.month = Some(number),
                    b'd' => self.day = Some(number),
                    b'D' => self.day_of_year = Some(number),
                    b'k' if number == 24 => self.hour = 0,
                    b'H' | b'k' => self.hour = number,
                    b'h' | b'K' => (self.hour, self.is_twelve_hour) = (number, true),
                    b'm' => self.minute = number,
                    b's' => self.second = number,
                    b'S' => self.nanos = number * 10u32.pow(9 - digits),
                    _ => self.nanos = number,
                }
            }
        }
        Some(())
    }

    fn offset(&mut self) -> Option<i64> {
        let is_named = self.eat(b"Z") || self.eat(b"GMT") || self.eat(b"UTC");
        let is_west = self.eat(b"-");
        if !is_west && !self.eat(b"+") {
            return is_named.then_some(0);
        }
        let hours = self.number(2, 2)?;
        let least = if self.eat(b":") { 2 } else { 0 };
        let minutes = self.number(least, 2)?;
        let seconds = i64::from(hours * 3600 + minutes * 60);
        (hours <= 18 && minutes < 60).then_some(if is_west { -seconds } else { seconds })
    }

    fn finish(&self) -> Option<Moment> {
        let year = self.year.unwrap_or(1970) as i32;
        let mut date =
            days_from_civil(year, self.month.unwrap_or(1), self.day.unwrap_or(1)).ok()?;
        if let Some(day) = self.day_of_year.filter(|_| self.day.is_none()) {
            date = days_from_civil(year, 1, 1).ok()? + day as i32 - 1;
            (year_and_day(date) == (year, day)).then_some(())?;
        }
        let hour = match self.is_afternoon.filter(|_| self.is_twelve_hour) {
            Some(is_afternoon) if self.hour <= 12 => self.hour % 12 + 12 * u32::from(is_afternoon),
            _ => self.hour,
        };
        (hour < 24 && self.minute < 60 && self.second < 60).then(|| {
            let seconds = hour * 3600 + self.minute * 60 + self.second;
            Moment::from_date_and_time(date, self.nanos.into()).plus_seconds(seconds.into())
        })
    }
}

/// Two digits mean 20xx to `DateTimeFormatter`, and at most 20 years ahead to `SimpleDateFormat`.
fn full_year(two_digits: u32, is_modern: bool) -> u32 {
    let latest = if is_modern { 2099 } else { civil_from_days(Moment::now().date()).0 as u32 + 20 };
    latest - (latest - two_digits) % 100
}
