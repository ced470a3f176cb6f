use std::fmt::{self, Display};
use std::ops::Deref;
use std::sync::Arc;

use arrow_schema::{DataType as Arrow, Field as ArrowField, SchemaRef};

use super::DataType;

/// A column of a table, or a field of a `ROW`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Field {
    /// The name, whose letter case counts.
    pub name: String,
    /// The type.
    pub data_type: DataType,
    /// False for `NOT NULL`. The runtime enforces it, so connectors and formats needn't.
    pub nullable: bool,
    /// The key of a `METADATA` column, which the connector fills instead of the format.
    pub metadata: Option<String>,
    /// True when the job never looks at this column, so a source needn't build it.
    /// In a batch it's a `NullArray`.
    pub unused: bool,
}

impl Field {
    /// An ordinary, nullable column.
    pub fn new(name: impl Into<String>, data_type: DataType) -> Self {
        Self { name: name.into(), data_type, nullable: true, metadata: None, unused: false }
    }

    /// The Arrow field that holds this column.
    pub fn to_arrow(&self) -> ArrowField {
        let data_type = if self.unused { Arrow::Null } else { self.data_type.to_arrow() };
        ArrowField::new(&self.name, data_type, true)
    }
}

impl Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` {}", self.name.replace('`', "``"), self.data_type)?;
        if self.nullable { Ok(()) } else { f.write_str(" NOT NULL") }
    }
}

/// The columns of a table, in order. It's cheap to clone, and derefs to a slice of [`Field`]s.
///
/// Parse one with `"id BIGINT, name STRING".parse()`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Schema {
    fields: Arc<[Field]>,
    arrow: SchemaRef,
}

impl Schema {
    /// The schema of this table's batches.
    pub fn arrow(&self) -> &SchemaRef {
        &self.arrow
    }

    /// The place of the column called `name`.
    pub fn index_of(&self, name: &str) -> Option<usize> {
        self.iter().position(|field| field.name == name)
    }

    /// The columns for which `keep` is true.
    pub fn filter(&self, keep: impl Fn(&Field) -> bool) -> Self {
        self.iter().filter(|field| keep(field)).cloned().collect()
    }

    /// The columns that aren't metadata, which is what a format reads or writes.
    pub fn physical(&self) -> Self {
        self.filter(|field| field.metadata.is_none())
    }

    /// A copy in which `change` was applied to each column.
    pub fn map(&self, mut change: impl FnMut(usize, &mut Field)) -> Self {
        let mut fields = self.to_vec();
        fields.iter_mut().enumerate().for_each(|(index, field)| change(index, field));
        fields.into_iter().collect()
    }
}

impl FromIterator<Field> for Schema {
    fn from_iter<I: IntoIterator<Item = Field>>(fields: I) -> Self {
        let fields: Arc<[Field]> = fields.into_iter().collect();
        let arrow: Vec<_> = fields.iter().map(Field::to_arrow).collect();
        Self { fields, arrow: Arc::new(arrow_schema::Schema::new(arrow)) }
    }
}

impl Deref for Schema {
    type Target = [Field];

    fn deref(&self) -> &[Field] {
        &self.fields
    }
}

impl Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&join(self))
    }
}

pub(super) fn join(fields: &[Field]) -> String {
    fields.iter().map(Field::to_string).collect::<Vec<_>>().join(", ")
}
