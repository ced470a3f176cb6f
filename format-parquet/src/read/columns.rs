//! Matches a file's columns to the table's by name, and plans their conversions.

use connector_core::arrow::schema::{DataType as Arrow, Field as ArrowField, Fields};
use connector_core::{DataType, Error, Field, Result};

use super::scalars::{self, Clock};
use crate::conversion::Conversion;

pub struct Matcher {
    pub clock: Clock,
    /// The columns and fields that the file lacks.
    pub missing: Vec<String>,
}

impl Matcher {
    /// The place of `field` among `stored`, and its conversion. `parent` is empty, or ends in a dot.
    pub fn field(
        &mut self,
        stored: &Fields,
        field: &Field,
        parent: &str,
    ) -> Result<Option<(usize, Conversion)>> {
        let path = format!("{parent}{}", field.name);
        let Some(place) = find(stored, &field.name) else {
            self.missing.push(path);
            return Ok(None);
        };
        Ok(Some((place, self.conversion(&stored[place], &field.data_type, &path)?)))
    }

    fn conversion(&mut self, stored: &ArrowField, to: &DataType, path: &str) -> Result<Conversion> {
        Ok(match (stored.data_type(), to, to.to_arrow()) {
            (Arrow::List(stored), DataType::Array(to), Arrow::List(item)) => {
                Conversion::List(item, self.conversion(stored, to, path)?.into())
            }
            (Arrow::Map(entry, _), DataType::Map(key, value), Arrow::List(ref item))
                if let (Arrow::Struct(stored), Arrow::Struct(fields)) =
                    (entry.data_type(), item.data_type()) =>
            {
                let parts = stored.iter().zip([key, value]).enumerate();
                let parts = parts
                    .map(|(at, (stored, to))| Ok(Some((at, self.conversion(stored, to, path)?))));
                let entry = Conversion::Struct(fields.clone(), parts.collect::<Result<_>>()?);
                Conversion::List(item.clone(), entry.into())
            }
            (Arrow::Struct(stored), DataType::Row(to), Arrow::Struct(fields)) => {
                let parent = format!("{path}.");
                let parts = to.iter().map(|field| self.field(stored, field, &parent));
                Conversion::Struct(fields, parts.collect::<Result<_>>()?)
            }
            _ => scalars::conversion(stored, Field::new(path, to.clone()), &self.clock)
                .ok_or_else(|| {
                    let stored = scalars::describe(stored);
                    Error::data(format!(
                        "column `{path}`: the file's {stored} can't be read as {to}"
                    ))
                })?,
        })
    }
}

/// The field called `name`, or else the only one that differs from it just in letter case.
pub fn find(stored: &Fields, name: &str) -> Option<usize> {
    stored.find(name).map(|(place, _)| place).or_else(|| {
        let mut alike =
            (0..stored.len()).filter(|at| stored[*at].name().eq_ignore_ascii_case(name));
        alike.next().filter(|_| alike.next().is_none())
    })
}
