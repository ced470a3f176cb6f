//! Turns a builder's vectors into an Arrow array.

use std::sync::Arc;

use arrow_array::types::{
    Date32Type, Decimal128Type, DurationMillisecondType, Float32Type, Float64Type, Int8Type,
    Int16Type, Int32Type, Int64Type, IntervalYearMonthType, Time64NanosecondType,
    TimestampMicrosecondType, TimestampNanosecondType,
};
use arrow_array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, ListArray, NullArray, PrimitiveArray,
    StringArray, StructArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::Field as ArrowField;

use super::builder::{ColumnBuilder, Values};
use crate::{DataType, Error, Field, Result};

impl ColumnBuilder {
    /// The finished column.
    pub fn finish(self) -> Result<ArrayRef> {
        use DataType as T;
        fn array<A: ArrowPrimitiveType>(
            values: Vec<A::Native>,
            nulls: Option<NullBuffer>,
            data_type: &DataType,
        ) -> ArrayRef {
            let array = PrimitiveArray::<A>::new(values.into(), nulls);
            Arc::new(array.with_data_type(data_type.to_arrow()))
        }
        let (len, nulls, to) = (self.len(), self.nulls.finish(), &self.data_type);
        Ok(match (self.values, to) {
            (Values::Null, _) => Arc::new(NullArray::new(len)),
            (Values::Boolean(values), _) => Arc::new(BooleanArray::new(values.into(), nulls)),
            (Values::I8(values), _) => array::<Int8Type>(values, nulls, to),
            (Values::I16(values), _) => array::<Int16Type>(values, nulls, to),
            (Values::I32(values), T::Int) => array::<Int32Type>(values, nulls, to),
            (Values::I32(values), T::Date) => array::<Date32Type>(values, nulls, to),
            (Values::I32(values), _) => array::<IntervalYearMonthType>(values, nulls, to),
            (Values::I64(values), T::BigInt) => array::<Int64Type>(values, nulls, to),
            (Values::I64(values), T::Time(_)) => array::<Time64NanosecondType>(values, nulls, to),
            (Values::I64(values), T::IntervalDayTime) => {
                array::<DurationMillisecondType>(values, nulls, to)
            }
            (Values::I64(values), T::Timestamp(..=6) | T::TimestampLtz(..=6)) => {
                array::<TimestampMicrosecondType>(values, nulls, to)
            }
            (Values::I64(values), _) => array::<TimestampNanosecondType>(values, nulls, to),
            (Values::I128(values), _) => array::<Decimal128Type>(values, nulls, to),
            (Values::F32(values), _) => array::<Float32Type>(values, nulls, to),
            (Values::F64(values), _) => array::<Float64Type>(values, nulls, to),
            (Values::Text { offsets, data }, _) => Arc::new(strings(offsets, data, nulls)?),
            (Values::Bytes { offsets, data }, _) => Arc::new(BinaryArray::try_new(
                OffsetBuffer::new(offsets.into()),
                data.into(),
                nulls,
            )?),
            (Values::List { offsets, items }, _) => {
                let items = items.finish()?;
                let field = Arc::new(ArrowField::new_list_field(items.data_type().clone(), true));
                Arc::new(ListArray::try_new(
                    field,
                    OffsetBuffer::new(offsets.into()),
                    items,
                    nulls,
                )?)
            }
            (Values::Row(columns), T::Row(fields)) => Arc::new(StructArray::try_new_with_length(
                fields.iter().map(Field::to_arrow).collect(),
                columns.into_iter().map(Self::finish).collect::<Result<_>>()?,
                nulls,
                len,
            )?),
            (Values::Row(_), _) => return Err(Error::failed(format!("{to} has no fields"))),
        })
    }
}

/// Arrow's own checks go value by value, and took a tenth of the time of decoding.
#[allow(unsafe_code)]
fn strings(offsets: Vec<i32>, data: Vec<u8>, nulls: Option<NullBuffer>) -> Result<StringArray> {
    let ascending = offsets.iter().zip(&offsets[1..]).fold(true, |all, (a, b)| all & (a <= b));
    let is_valid = ascending
        && (offsets[0], offsets[offsets.len() - 1] as usize) == (0, data.len())
        && nulls.as_ref().is_none_or(|nulls| nulls.len() == offsets.len() - 1)
        && (data.is_ascii()
            || simdutf8::basic::from_utf8(&data)
                .is_ok_and(|text| offsets.iter().all(|at| text.is_char_boundary(*at as usize))));
    if !is_valid {
        return Err(Error::failed("a string column was given bytes that aren't UTF-8"));
    }
    // SAFETY: the offsets ascend from 0 to the end of `data`, which is UTF-8 and has a character's
    // start at each of them, and there is a validity bit for each value. Arrow asks no more.
    Ok(unsafe {
        StringArray::new_unchecked(OffsetBuffer::new_unchecked(offsets.into()), data.into(), nulls)
    })
}
