//! Makes the values of one column.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use connector_core::DataType;
use connector_core::column::{ColumnBuilder, Value};
use connector_core::text::{self, Moment, ValueError};
use fastrand::Rng;

pub struct Generator {
    pub null_rate: f64,
    pub values: Values,
}

pub enum Values {
    Null,
    Boolean,
    /// Integers, the digits of decimals, and intervals.
    Whole(RangeInclusive<i128>),
    Real(f64, f64),
    /// Hexadecimal text or bytes, of a length in this range.
    String(RangeInclusive<u32>),
    /// The current time, less up to this many milliseconds.
    Now(i64),
    /// The row's number, added to this.
    Sequence(i64),
    Array(u32, Box<Generator>),
    Map(u32, Box<[Generator; 2]>),
    Row(Vec<Generator>),
}

/// What the values of one chunk are drawn from.
pub struct Dice {
    rng: Rng,
    now: Moment,
    /// Sets to reuse for the keys of a map.
    key_sets: Vec<HashSet<u64>>,
}

impl Dice {
    pub fn new(seed: u64, now: Moment) -> Self {
        Self { rng: Rng::with_seed(seed), now, key_sets: Vec::new() }
    }
}

/// Equal values have the same one, which is how a map avoids a repeated key.
type Fingerprint = u64;

fn mix(fingerprint: Fingerprint, more: u64) -> Fingerprint {
    (fingerprint.rotate_left(23) ^ more).wrapping_mul(0x9E37_79B9_7F4A_7C15).wrapping_add(1)
}

impl Generator {
    /// About the most bytes that one value takes.
    pub fn size(&self) -> u64 {
        let sum = |parts: &[Self]| parts.iter().map(Self::size).fold(0, u64::saturating_add);
        let content = match &self.values {
            Values::String(length) => (*length.end()).into(),
            Values::Array(length, item) => item.size().saturating_mul((*length).into()),
            Values::Map(length, entry) => sum(&**entry).saturating_mul((*length).into()),
            Values::Row(fields) => sum(fields),
            _ => 0,
        };
        content.saturating_add(8)
    }

    /// Adds the value of the table's row `row`, counted from 0.
    pub fn push(
        &self,
        row: u64,
        dice: &mut Dice,
        out: &mut ColumnBuilder,
    ) -> Result<Fingerprint, ValueError> {
        let rng = &mut dice.rng;
        let is_null = self.null_rate > 0.0 && rng.f64() < self.null_rate;
        let (value, fingerprint) = match if is_null { &Values::Null } else { &self.values } {
            Values::Null => (Value::Null, 1 << 63),
            Values::Boolean => {
                let value = rng.bool();
                (Value::Boolean(value), value.into())
            }
            Values::Whole(range) => {
                let number = rng.i128(range.clone());
                (whole(number, out.data_type()), number as u64)
            }
            Values::Real(min, max) => {
                // Unlike `max - min`, this can't overflow.
                let share = rng.f64();
                let number = (min * (1.0 - share) + max * share).clamp(*min, *max);
                match out.data_type() {
                    DataType::Float => {
                        (Value::Float(number as f32), (number as f32).to_bits().into())
                    }
                    _ => (Value::Double(number), number.to_bits()),
                }
            }
            Values::Now(max_past) => {
                let moment = Moment::from_millis(dice.now.millis() - rng.i64(0..=*max_past));
                (time(moment, out.data_type()), moment.millis() as u64)
            }
            Values::String(length) => return push_string(rng.u32(length.clone()), rng, out),
            Values::Sequence(start) => {
                return push_number(start.wrapping_add_unsigned(row), out).map(|()| row);
            }
            nested => return push_nested(nested, row, dice, out),
        };
        out.push(value).map(|()| fingerprint)
    }
}

fn whole(number: i128, data_type: &DataType) -> Value<'static> {
    match data_type {
        DataType::Decimal(_, scale) => Value::Decimal(number, *scale),
        DataType::IntervalYearMonth => Value::Months(number as i32),
        DataType::IntervalDayTime => Value::Millis(number as i64),
        _ => Value::Int(number as i64),
    }
}

fn time(moment: Moment, data_type: &DataType) -> Value<'static> {
    match data_type {
        DataType::Date => Value::Date(moment.date()),
        DataType::Time(_) => Value::Time(moment.time()),
        DataType::Timestamp(_) => Value::Timestamp(moment),
        _ => Value::Instant(moment),
    }
}

fn push_string(
    length: u32,
    rng: &mut Rng,
    out: &mut ColumnBuilder,
) -> Result<Fingerprint, ValueError> {
    let (is_text, mut fingerprint) = (out.data_type().is_text(), length.into());
    out.push_with(|data| {
        let start = data.len();
        data.resize(start + length as usize, 0);
        let bytes = &mut data[start..];
        rng.fill(bytes);
        if is_text {
            for byte in bytes.iter_mut() {
                let digit = *byte & 15;
                *byte = digit + if digit < 10 { b'0' } else { b'a' - 10 };
            }
        }
        // Random strings that start alike for this long are the same.
        fingerprint = bytes.iter().take(12).fold(fingerprint, |sum, byte| mix(sum, (*byte).into()));
        Ok(())
    })
    .map(|()| fingerprint)
}

/// Adds one member of a sequence.
pub fn push_number(number: i64, out: &mut ColumnBuilder) -> Result<(), ValueError> {
    match out.data_type() {
        DataType::Float => out.push(Value::Float(number as f32)),
        DataType::Double => out.push(Value::Double(number as f64)),
        DataType::Decimal(..) => out.push(Value::Decimal(number.into(), 0)),
        to if to.is_binary() => out.push(Value::Bytes(&number.to_be_bytes())),
        to if to.is_text() => out.push_with(|data| {
            text::write_int(number, data);
            Ok(())
        }),
        _ => out.push(Value::Int(number)),
    }
}

fn push_nested(
    values: &Values,
    row: u64,
    dice: &mut Dice,
    out: &mut ColumnBuilder,
) -> Result<Fingerprint, ValueError> {
    let mut fingerprint = 0;
    match (values, out.children()) {
        (Values::Array(length, item), [items]) => {
            for _ in 0..*length {
                fingerprint = mix(fingerprint, item.push(row, dice, items)?);
            }
        }
        (Values::Map(length, entry), [entries]) => {
            let ([key, value], mut keys) = (&**entry, dice.key_sets.pop().unwrap_or_default());
            for _ in 0..*length {
                let drawn = key.push(row, dice, &mut entries.children()[0])?;
                if keys.insert(drawn) {
                    let value = value.push(row, dice, &mut entries.children()[1])?;
                    fingerprint = fingerprint.wrapping_add(mix(drawn, value));
                    entries.end_nested()?;
                } else {
                    entries.truncate(entries.len());
                }
            }
            keys.clear();
            dice.key_sets.push(keys);
        }
        (Values::Row(fields), columns) => {
            for (field, column) in fields.iter().zip(columns) {
                fingerprint = mix(fingerprint, field.push(row, dice, column)?);
            }
        }
        _ => return Err(ValueError::WrongKind),
    }
    out.end_nested().map(|()| fingerprint)
}
