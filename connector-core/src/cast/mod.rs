//! Converts a column from one SQL type to another, by Flink's rules.
//!
//! Where Flink would wrap a number around or turn it into NULL, the row fails instead.

mod rules;
mod scalar;
mod spell;
#[cfg(test)]
mod tests;

use arrow_array::{Array, ArrayRef, new_null_array};

pub use spell::write_text;

use crate::column::{ColumnBuilder, ColumnView, Value};
use crate::text::{Locale, ValueError, excerpt};
use crate::{BadRow, DataType, Error, Result, Zone};

/// Which conversions are allowed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flavor {
    /// All that `CAST` can do.
    Explicit,
    /// Only what `INSERT` does unasked to fit a value into a sink's column. A string that is too
    /// long fails its row, where `CAST` would cut it.
    Assignment,
}

/// A computed column, and the rows for which there was no answer.
#[derive(Debug, Clone)]
pub struct Outcome {
    /// One value for each row. It's NULL in a row that failed.
    pub values: ArrayRef,
    /// The rows that failed, in order.
    pub failures: Vec<BadRow>,
}

impl From<ArrayRef> for Outcome {
    fn from(values: ArrayRef) -> Self {
        Self { values, failures: Vec::new() }
    }
}

/// A conversion that is planned once and applied to many columns.
#[derive(Debug, Clone)]
pub struct Cast {
    from: DataType,
    to: DataType,
    locale: Locale,
    flavor: Flavor,
    step: Step,
}

#[derive(Debug, Clone)]
enum Step {
    /// The values stay as they are.
    Keep,
    Scalar(scalar::Convert),
    /// One cast for a list's items, or one for each field of a row.
    Nested(Vec<Cast>),
}

impl Cast {
    /// Plans the conversion, or says why there is none. `zone` is `table.local-time-zone`.
    pub fn new(from: &DataType, to: &DataType, zone: &Zone, flavor: Flavor) -> Result<Self> {
        Self::plan(from, to, zone, flavor).ok_or_else(|| {
            let is_explicit = Self::plan(from, to, zone, Flavor::Explicit).is_some();
            Error::invalid(rules::refusal(from, to, is_explicit))
        })
    }

    fn plan(from: &DataType, to: &DataType, zone: &Zone, flavor: Flavor) -> Option<Self> {
        use DataType as T;
        let nested = |from: &T, to: &T| Self::plan(from, to, zone, flavor);
        let step = match (from, to) {
            _ if from == to || *from == T::Null => Step::Keep,
            (T::Array(_), T::Array(_)) | (T::Map(..), T::Map(..)) => {
                Step::Nested(vec![nested(&from.item()?, &to.item()?)?])
            }
            (T::Row(from), T::Row(to)) if from.len() == to.len() => {
                let fields = from.iter().zip(to).map(|(a, b)| nested(&a.data_type, &b.data_type));
                Step::Nested(fields.collect::<Option<_>>()?)
            }
            _ if flavor == Flavor::Assignment && !rules::is_assignable(from, to) => return None,
            _ if rules::keeps_values(from, to) => Step::Keep,
            _ => Step::Scalar(scalar::converter(from, to)?),
        };
        let step = match step {
            Step::Nested(parts) if parts.iter().all(Self::keeps_values) => Step::Keep,
            step => step,
        };
        Some(Self { from: from.clone(), to: to.clone(), locale: Locale::new(zone), flavor, step })
    }

    fn keeps_values(&self) -> bool {
        matches!(self.step, Step::Keep)
    }

    /// The type that this cast gives.
    pub fn target(&self) -> &DataType {
        &self.to
    }

    /// Whether a column of the first type already is a column of the second.
    pub fn is_noop(&self) -> bool {
        self.keeps_values() && self.from.to_arrow() == self.to.to_arrow()
    }

    /// Converts `column`. A value that can't be converted fails its own row only.
    pub fn apply(&self, column: &ArrayRef) -> Result<Outcome> {
        let mut failures = Vec::new();
        let values = self.run(column, |row, value, error| {
            let found = excerpt(value.to_string().as_bytes());
            let reason = format!("can't cast {found} to {}: {error}", self.to);
            failures.push(BadRow { row, reason });
        })?;
        Ok(Outcome { values, failures })
    }

    /// Converts `column` as `TRY_CAST` does: a value that can't be converted becomes NULL.
    pub fn apply_or_null(&self, column: &ArrayRef) -> Result<ArrayRef> {
        self.run(column, |_, _, _| {})
    }

    fn run(
        &self,
        column: &ArrayRef,
        mut fail: impl FnMut(usize, Value<'_>, ValueError),
    ) -> Result<ArrayRef> {
        let arrow_type = self.to.to_arrow();
        if column.data_type().is_null() {
            return Ok(new_null_array(&arrow_type, column.len()));
        }
        if self.keeps_values() && *column.data_type() == arrow_type {
            return Ok(column.clone());
        }
        let view = ColumnView::new(column, &self.from)?;
        let mut out = ColumnBuilder::new(&self.to, column.len());
        let is_numeric = self.to.is_numeric();
        for row in 0..column.len() {
            // A cast reads a number's usual spelling as the formats do.
            if is_numeric && view.text(row).is_some_and(|text| out.push_usual(text)) {
                continue;
            }
            let value = view.get(row);
            if let Err(error) = self.push(value, &mut out) {
                out.truncate(row);
                out.push_null();
                fail(row, value, error);
            }
        }
        out.finish()
    }

    /// Converts one value and adds it to `out`, with the rules of [`ColumnBuilder::push`].
    pub fn push(&self, value: Value<'_>, out: &mut ColumnBuilder) -> Result<(), ValueError> {
        match (&self.step, value) {
            (Step::Keep, _) | (_, Value::Null) => return out.push(value),
            (Step::Scalar(convert), _) => return convert(self, value, out),
            (Step::Nested(casts), Value::Array(items) | Value::Map(items)) => {
                for (cast, out) in casts.iter().zip(out.children()) {
                    items.iter().try_for_each(|item| cast.push(item, out))?;
                }
            }
            (Step::Nested(casts), Value::Row(fields, row)) => {
                for ((cast, field), out) in casts.iter().zip(fields).zip(out.children()) {
                    cast.push(field.get(row), out)?;
                }
            }
            (Step::Nested(_), _) => return Err(ValueError::WrongKind),
        }
        out.end_nested()
    }
}
