//! Turns a column of the file into a column of the table, or the other way round.

use std::sync::Arc;

use connector_core::arrow::array::cast::AsArray;
use connector_core::arrow::array::{
    Array, ArrayRef, ListArray, MapArray, StructArray, new_null_array,
};
use connector_core::arrow::buffer::OffsetBuffer;
use connector_core::arrow::schema::{DataType as Arrow, FieldRef, Fields};
use connector_core::{BadRow, Result};

/// Converts a column of scalars. It reports each value that fails, and puts anything in its place.
type ConvertScalars = dyn Fn(&ArrayRef, &mut Vec<BadRow>) -> Result<ArrayRef> + Send + Sync;

pub enum Conversion {
    Keep,
    Scalars(Box<ConvertScalars>),
    /// From a list or a map, to a list of these items.
    List(FieldRef, Box<Conversion>),
    /// From a list, to a map of these entries. The string names the column.
    Map(FieldRef, Box<Conversion>, String),
    /// To a struct of these fields. Each comes from the field at some place, or is NULL.
    Struct(Fields, Vec<Option<(usize, Conversion)>>),
}

impl Conversion {
    pub fn scalars(
        convert: impl Fn(&ArrayRef, &mut Vec<BadRow>) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        Self::Scalars(Box::new(convert))
    }

    /// Converts `column`, and adds the rows that fail to `bad`, in no order and maybe repeatedly.
    pub fn apply(&self, column: &ArrayRef, bad: &mut Vec<BadRow>) -> Result<ArrayRef> {
        let nulls = column.nulls().cloned();
        Ok(match self {
            Self::Keep => column.clone(),
            Self::Scalars(convert) => convert(column, bad)?,
            Self::List(field, item) => {
                let (offsets, items) = item.apply_to_items(column, bad)?;
                Arc::new(ListArray::try_new(field.clone(), offsets, items, nulls)?)
            }
            Self::Map(field, entry, name) => {
                let (offsets, entries) = items_of(column);
                let keys = entries.as_struct().column(0).logical_nulls();
                let null_keys = keys.iter().flat_map(|keys| keys.iter().enumerate());
                let before = bad.len();
                bad.extend(null_keys.filter(|(_, is_valid)| !is_valid).map(|(item, _)| BadRow {
                    row: row_of(&offsets, item),
                    reason: format!("column `{name}`: a Parquet map can't have a NULL key"),
                }));
                if bad.len() > before {
                    return Ok(new_null_array(&Arrow::Map(field.clone(), false), column.len()));
                }
                let (offsets, entries) = entry.apply_to_items(column, bad)?;
                let entries = entries.as_struct().clone();
                Arc::new(MapArray::try_new(field.clone(), offsets, entries, nulls, false)?)
            }
            Self::Struct(fields, parts) => {
                let (from, rows) = (column.as_struct(), column.len());
                let columns = fields.iter().zip(parts).map(|(field, part)| match part {
                    Some((place, conversion)) => conversion.apply(from.column(*place), bad),
                    None => Ok(new_null_array(field.data_type(), rows)),
                });
                let columns = columns.collect::<Result<_>>()?;
                Arc::new(StructArray::try_new_with_length(fields.clone(), columns, nulls, rows)?)
            }
        })
    }

    /// An item that fails takes its row with it.
    fn apply_to_items(
        &self,
        column: &ArrayRef,
        bad: &mut Vec<BadRow>,
    ) -> Result<(OffsetBuffer<i32>, ArrayRef)> {
        let ((offsets, items), before) = (items_of(column), bad.len());
        let items = self.apply(&items, bad)?;
        bad[before..].iter_mut().for_each(|bad| bad.row = row_of(&offsets, bad.row));
        Ok((offsets, items))
    }
}

/// The items of a list or a map, without any that a slice has left out.
pub fn items_of(column: &ArrayRef) -> (OffsetBuffer<i32>, ArrayRef) {
    let (offsets, items) = match column.as_map_opt() {
        Some(map) => (map.offsets(), Arc::new(map.entries().clone()) as ArrayRef),
        None => (column.as_list().offsets(), column.as_list::<i32>().values().clone()),
    };
    let (first, last) = (offsets[0], offsets[offsets.len() - 1]);
    let offsets = OffsetBuffer::new(offsets.iter().map(|offset| offset - first).collect());
    (offsets, items.slice(first as usize, (last - first) as usize))
}

fn row_of(offsets: &OffsetBuffer<i32>, item: usize) -> usize {
    offsets.partition_point(|offset| *offset as usize <= item) - 1
}
