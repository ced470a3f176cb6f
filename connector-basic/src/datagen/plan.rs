//! Turns the `fields.*` options into generators.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use connector_core::column::ColumnBuilder;
use connector_core::options::{OptionValue, suggestion};
use connector_core::{DataType, Error, Opt, OptionSpec, Options, Result, Table, text};

use super::generator::{Generator, Values, push_number};

connector_core::option_enum! {
    enum Kind { Random = "random", Sequence = "sequence" }
}

const KIND: Opt<Kind> = Opt::new(
    "fields.*.kind",
    "How a column is filled. For a nested value, `*` is `col.field`, `col.element`, `col.key` or `col.value`.",
)
.default("random");
const MIN: Opt<String> = Opt::new(
    "fields.*.min",
    "The least random number. Default: an integer type's least value, else 0.",
);
const MAX: Opt<String> =
    Opt::new("fields.*.max", "The greatest random number. Default: the type's greatest value.");
const MAX_PAST: Opt<Duration> =
    Opt::new("fields.*.max-past", "How far before the current time a timestamp may lie.")
        .default("0");
const LENGTH: Opt<u32> = Opt::new(
    "fields.*.length",
    "The length of a string or a collection. Default: the declared length, 100 for STRING and BYTES, 3 for a collection.",
);
const VAR_LEN: Opt<bool> =
    Opt::new("fields.*.var-len", "Gives each string a random length from 1 to `length`.")
        .default("false");
const NULL_RATE: Opt<f64> =
    Opt::new("fields.*.null-rate", "The share of NULLs among random values.")
        .default("0")
        .check(|rate| (0.0..=1.0).contains(rate), "from 0 to 1");
const START: Opt<i64> = Opt::new("fields.*.start", "The first value of a sequence.");
const END: Opt<i64> =
    Opt::new("fields.*.end", "The last value of a sequence. The shortest sequence ends the table.");

const STRING_LENGTH: u32 = 100;
const COLLECTION_LENGTH: u32 = 3;
const MAX_MONTHS: i128 = 10_000 * 12;

pub fn options() -> Vec<OptionSpec> {
    vec![
        KIND.spec(),
        MIN.spec(),
        MAX.spec(),
        MAX_PAST.spec(),
        LENGTH.spec(),
        VAR_LEN.spec(),
        NULL_RATE.spec(),
        START.spec(),
        END.spec(),
    ]
}

/// A generator for each column, and the length of the shortest sequence.
pub fn columns(table: &Table) -> Result<(Vec<Generator>, Option<u64>)> {
    let options = &table.options;
    let mut planner = Planner { options, legal: BTreeSet::new(), shortest_sequence: None };
    let (mut columns, mut problems) = (Vec::new(), Vec::new());
    for field in table.schema.iter() {
        let slot = Slot { path: field.name.clone(), nullable: field.nullable, repeated: false };
        match planner.generator(&slot, &field.data_type) {
            Ok(generator) => columns.push(generator),
            Err(error) => problems.extend(error.into_problems()),
        }
    }
    // After a mistake, the keys that the column would have gone on to read are unknown.
    Error::if_any(problems)?;
    let keys = options.iter().map(|(key, _)| key).filter(|key| key.starts_with("fields."));
    let strays = keys.filter(|key| !planner.legal.contains(*key)).flat_map(|key| {
        let hint = suggestion(key, &planner.legal);
        let complaint = format!("fits no column of that name, type and `kind`{hint}");
        options.error(key, complaint).into_problems()
    });
    Error::if_any(strays.collect())?;
    Ok((columns, planner.shortest_sequence))
}

/// A column, or a place within one.
struct Slot {
    /// What the `*` of its keys stands for.
    path: String,
    nullable: bool,
    /// Whether it's inside an array or a map.
    repeated: bool,
}

impl Slot {
    fn key<T: OptionValue>(&self, option: &Opt<T>) -> String {
        option.key().replace('*', &self.path)
    }

    fn part(&self, name: &str, nullable: bool, repeated: bool) -> Self {
        let path = format!("{}.{name}", self.path);
        Self { path, nullable, repeated: self.repeated || repeated }
    }
}

struct Planner<'a> {
    options: &'a Options,
    /// The keys that were asked for. Any other would have no effect.
    legal: BTreeSet<String>,
    shortest_sequence: Option<u64>,
}

impl Planner<'_> {
    fn get<T: OptionValue>(&mut self, slot: &Slot, option: &Opt<T>) -> Result<Option<T>> {
        self.legal.insert(slot.key(option));
        self.options.get_named(option, &slot.path)
    }

    fn error<T: OptionValue>(&self, slot: &Slot, option: &Opt<T>, complaint: &str) -> Error {
        self.options.error(&slot.key(option), complaint)
    }

    fn generator(&mut self, slot: &Slot, data_type: &DataType) -> Result<Generator> {
        if self.get(slot, &KIND)? == Some(Kind::Sequence) {
            return Ok(Generator { null_rate: 0.0, values: self.sequence(slot, data_type)? });
        }
        let null_rate = self.get(slot, &NULL_RATE)?.unwrap_or_default();
        if null_rate > 0.0 && !slot.nullable {
            return Err(self.error(slot, &NULL_RATE, "must be 0, as the column is NOT NULL"));
        }
        Ok(Generator { null_rate, values: self.random(slot, data_type)? })
    }

    fn sequence(&mut self, slot: &Slot, data_type: &DataType) -> Result<Values> {
        if slot.repeated
            || !(data_type.is_numeric() || data_type.is_text() || data_type.is_binary())
        {
            let complaint = "can be `sequence` only for a number or a string outside a collection";
            return Err(self.error(slot, &KIND, complaint));
        }
        let mut bound = |option| {
            let number = self.get(slot, option)?;
            let number =
                number.ok_or_else(|| self.error(slot, option, "is required for a sequence"))?;
            match push_number(number, &mut ColumnBuilder::new(data_type, 1)) {
                Ok(()) => Ok(number),
                Err(_) => Err(self.error(slot, option, &format!("doesn't fit {data_type}"))),
            }
        };
        let (start, end) = (bound(&START)?, bound(&END)?);
        if start > end {
            return Err(self.error(slot, &END, "must not be below `start`"));
        }
        let length = end.abs_diff(start).saturating_add(1);
        self.shortest_sequence = Some(self.shortest_sequence.unwrap_or(length).min(length));
        Ok(Values::Sequence(start))
    }

    fn random(&mut self, slot: &Slot, data_type: &DataType) -> Result<Values> {
        use DataType as T;
        let signed = |bits: u32| -(1 << (bits - 1))..=(1 << (bits - 1)) - 1;
        let mut whole = |legal: RangeInclusive<i128>, least: Option<i128>, scale: u8| {
            let parse = |text: &str| match data_type {
                T::Decimal(..) => text::parse_decimal(text, scale).ok(),
                _ => text::parse_int(text).ok().map(i128::from),
            };
            self.range(slot, data_type, legal, least, parse).map(Values::Whole)
        };
        Ok(match data_type {
            T::Null => Values::Null,
            T::Boolean => Values::Boolean,
            T::TinyInt => whole(signed(8), None, 0)?,
            T::SmallInt => whole(signed(16), None, 0)?,
            T::Int => whole(signed(32), None, 0)?,
            T::BigInt => whole(signed(64), None, 0)?,
            T::IntervalYearMonth => whole(-MAX_MONTHS..=MAX_MONTHS, Some(0), 0)?,
            T::IntervalDayTime => whole(signed(64), Some(0), 0)?,
            T::Decimal(precision, scale) => {
                let most = 10i128.pow((*precision).into()) - 1;
                whole(-most..=most, Some(0), *scale)?
            }
            T::Float | T::Double => {
                let most = if *data_type == T::Float { f32::MAX.into() } else { f64::MAX };
                let parse = |text: &str| text::parse_float(text).ok();
                let range = self.range(slot, data_type, -most..=most, Some(0.0), parse)?;
                Values::Real(*range.start(), *range.end())
            }
            T::Char(length) | T::Binary(length) => Values::String(*length..=*length),
            T::Varchar(declared) | T::Varbinary(declared) => self.string(slot, *declared)?,
            T::Date | T::Time(_) => Values::Now(0),
            T::Timestamp(_) | T::TimestampLtz(_) => {
                Values::Now(self.get(slot, &MAX_PAST)?.unwrap_or_default().as_millis() as i64)
            }
            T::Array(item) => Values::Array(
                self.get(slot, &LENGTH)?.unwrap_or(COLLECTION_LENGTH),
                self.generator(&slot.part("element", true, true), item)?.into(),
            ),
            T::Map(key, value) => {
                let key = self.generator(&slot.part("key", true, true), key)?;
                let value = self.generator(&slot.part("value", true, true), value)?;
                Values::Map(
                    self.get(slot, &LENGTH)?.unwrap_or(COLLECTION_LENGTH),
                    [key, value].into(),
                )
            }
            T::Row(fields) => {
                let fields = fields.iter().map(|field| {
                    self.generator(&slot.part(&field.name, field.nullable, false), &field.data_type)
                });
                Values::Row(fields.collect::<Result<_>>()?)
            }
        })
    }

    /// `min` to `max`, which must be `legal`. `least` is the default `min`, if the type's isn't.
    fn range<N: PartialOrd + Copy>(
        &mut self,
        slot: &Slot,
        data_type: &DataType,
        legal: RangeInclusive<N>,
        least: Option<N>,
        parse: impl Fn(&str) -> Option<N>,
    ) -> Result<RangeInclusive<N>> {
        let mut bound = |option, default| match self.get::<String>(slot, option)? {
            None => Ok(default),
            Some(text) => parse(&text).filter(|number| legal.contains(number)).ok_or_else(|| {
                let shown = text::excerpt(text.as_bytes());
                self.error(slot, option, &format!("must be a value of {data_type}, not {shown}"))
            }),
        };
        let range = bound(&MIN, least.unwrap_or(*legal.start()))?..=bound(&MAX, *legal.end())?;
        match range.is_empty() {
            true => Err(self.error(slot, &MAX, "must not be below `min`")),
            false => Ok(range),
        }
    }

    fn string(&mut self, slot: &Slot, declared: u32) -> Result<Values> {
        let default = if declared == DataType::UNLIMITED { STRING_LENGTH } else { declared };
        let length = self.get(slot, &LENGTH)?.unwrap_or(default);
        if length > declared {
            let complaint = format!("must be at most the declared length, {declared}");
            return Err(self.error(slot, &LENGTH, &complaint));
        }
        let varies = self.get(slot, &VAR_LEN)?.unwrap_or_default();
        Ok(Values::String(if varies { length.min(1) } else { length }..=length))
    }
}
