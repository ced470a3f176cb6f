//! Adds values that are spelt as our formats write them, without the parsers of other spellings.

use std::str::FromStr;

use super::ColumnBuilder;
use super::builder::{Values, push_bytes};
use crate::DataType;
use crate::text::scan::Piece;
use crate::text::{self, Short};

impl ColumnBuilder {
    /// The quick part of [`Self::push_text`]: it takes any string, and a number, a boolean,
    /// a date or a timestamp that is spelt as our formats write it. Else it adds nothing, and gives false.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn push_usual(&mut self, text: Piece<'_>) -> bool {
        let pushed = self.values.push_usual(&self.data_type, text) == 1;
        if pushed {
            self.nulls.append_non_null();
        }
        pushed
    }

    /// [`Self::push_usual`] for each text that `next` gives, up to the first that it doesn't take.
    /// Gives how many it took. The loop is compiled for each type, so it suits many texts.
    #[inline(always)]
    pub fn push_while_usual<'t>(&mut self, next: impl FnMut() -> Option<Piece<'t>>) -> usize {
        let pushed = self.values.push_usual(&self.data_type, Run(next));
        self.nulls.fill_to(self.len() + pushed);
        pushed
    }

    /// Adds the plainly spelt integers that `text` starts with, each with `delimiter` after it, and
    /// gives their length. It's quicker than one by one if they're many. Other columns take none.
    pub fn push_integers(&mut self, text: &[u8], delimiter: u8) -> usize {
        fn run<N: TryFrom<i64>>(text: &[u8], delimiter: u8, to: &mut Vec<N>) -> (usize, usize) {
            (text::integers::read_run(text, delimiter, to), to.len())
        }
        let (length, count) = match (&mut self.values, &self.data_type) {
            _ if !delimiter.is_ascii_punctuation() || delimiter == b'-' => return 0,
            (Values::I8(values), _) => run(text, delimiter, values),
            (Values::I16(values), _) => run(text, delimiter, values),
            (Values::I32(values), DataType::Int) => run(text, delimiter, values),
            (Values::I64(values), DataType::BigInt) => run(text, delimiter, values),
            _ => return 0,
        };
        self.nulls.fill_to(count);
        length
    }
}

/// One text, or many.
trait Texts {
    /// Gives each to `push` until it fails, and counts those before.
    fn push_each(self, push: impl FnMut(Piece<'_>) -> Option<()>) -> usize;
}

impl Texts for Piece<'_> {
    #[inline(always)]
    fn push_each(self, mut push: impl FnMut(Piece<'_>) -> Option<()>) -> usize {
        push(self).is_some().into()
    }
}

struct Run<F>(F);

impl<'t, F: FnMut() -> Option<Piece<'t>>> Texts for Run<F> {
    #[inline(never)]
    fn push_each(self, mut push: impl FnMut(Piece<'_>) -> Option<()>) -> usize {
        let (Self(mut next), mut count) = (self, 0);
        while let Some(text) = next()
            && push(text).is_some()
        {
            count += 1;
        }
        count
    }
}

impl Values {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn push_usual(&mut self, data_type: &DataType, texts: impl Texts) -> usize {
        use DataType as T;
        // A function that is passed by its name isn't inlined.
        macro_rules! each {
            ($text:ident => $push:expr) => {
                texts.push_each(
                    #[inline(always)]
                    move |$text| Some($push),
                )
            };
        }
        match (self, data_type) {
            (Self::Text { offsets, data }, _) => each!(it => push_bytes(offsets, data, it).ok()?),
            (Self::Boolean(values), _) => each!(it => values.push(boolean(it)?)),
            (Self::I8(values), _) => each!(it => values.push(integer(it)?)),
            (Self::I16(values), _) => each!(it => values.push(integer(it)?)),
            (Self::I32(values), T::Int) => each!(it => values.push(integer(it)?)),
            (Self::I64(values), T::BigInt) => each!(it => values.push(big_integer(it)?)),
            (Self::F32(values), _) => each!(it => values.push(float(it)?)),
            (Self::F64(values), _) => each!(it => values.push(double(it)?)),
            (Self::I128(values), &T::Decimal(precision, scale)) => {
                each!(it => values.push(decimal(it, precision, scale)?))
            }
            (Self::I32(values), T::Date) => each!(it => values.push(date(it)?)),
            (Self::I64(values), &(T::Timestamp(precision) | T::TimestampLtz(precision))) => {
                let has_offset = matches!(data_type, T::TimestampLtz(_));
                each!(it => values.push(ticks(it, precision, has_offset)?))
            }
            _ => 0,
        }
    }
}

#[inline(always)]
fn boolean(text: Piece<'_>) -> Option<bool> {
    match text.bytes() {
        b"true" => Some(true),
        b"false" => Some(false),
        _ => None,
    }
}

#[inline(always)]
fn integer<N: TryFrom<i64>>(text: Piece<'_>) -> Option<N> {
    Short::scan(text).filter(|number| number.scale == 0)?.signed().try_into().ok()
}

#[inline(always)]
fn big_integer(text: Piece<'_>) -> Option<i64> {
    if text.len() <= 16 { integer(text) } else { text::scan_long_int(text) }
}

#[inline(always)]
fn float(text: Piece<'_>) -> Option<f32> {
    let short = Short::scan(text).and_then(Short::to_float);
    short.or_else(|| long(text).filter(|it: &f32| it.is_finite()))
}

#[inline(always)]
fn double(text: Piece<'_>) -> Option<f64> {
    let short = Short::scan(text).and_then(Short::to_double);
    short.or_else(|| long(text).filter(|it: &f64| it.is_finite()))
}

fn long<N: FromStr>(text: Piece<'_>) -> Option<N> {
    str::from_utf8(text.bytes()).ok()?.parse().ok()
}

#[inline(always)]
fn date(text: Piece<'_>) -> Option<i32> {
    if text.len() == 10 { text::scan_usual_date(text.bytes()) } else { None }
}

#[inline(always)]
fn decimal(text: Piece<'_>, precision: u8, scale: u8) -> Option<i128> {
    let number = Short::scan(text)?;
    text::rescale(number.signed().into(), number.scale, precision, scale).ok()
}

#[inline(always)]
fn ticks(text: Piece<'_>, precision: u8, has_offset: bool) -> Option<i64> {
    let (moment, offset) = text::scan_usual(text.bytes())?;
    moment.to_ticks(precision).ok().filter(|_| offset.is_some() == has_offset)
}
