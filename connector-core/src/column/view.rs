use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, DurationMillisecondType, Float32Type, Float64Type, Int8Type,
    Int16Type, Int32Type, Int64Type, IntervalYearMonthType, Time64NanosecondType,
    TimestampMicrosecondType, TimestampNanosecondType,
};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, BinaryArray, StringArray};
use arrow_buffer::{BooleanBuffer, NullBuffer};

use crate::text::Moment;
use crate::text::scan::Piece;
use crate::{DataType, Error, Result};

/// One SQL value, borrowed from its column.
#[derive(Debug, Clone, Copy)]
pub enum Value<'a> {
    /// `NULL`, of any type.
    Null,
    /// A `BOOLEAN`.
    Boolean(bool),
    /// Any of the four integer types.
    Int(i64),
    /// A `FLOAT`.
    Float(f32),
    /// A `DOUBLE`.
    Double(f64),
    /// A `DECIMAL`: its digits, and how many of them follow the point.
    Decimal(i128, u8),
    /// A `CHAR`, `VARCHAR` or `STRING`.
    Text(&'a str),
    /// A `BINARY`, `VARBINARY` or `BYTES`.
    Bytes(&'a [u8]),
    /// A `DATE`, in days since 1970.
    Date(i32),
    /// A `TIME`, in nanoseconds since midnight.
    Time(i64),
    /// A `TIMESTAMP`.
    Timestamp(Moment),
    /// A `TIMESTAMP_LTZ`.
    Instant(Moment),
    /// A year-month interval.
    Months(i32),
    /// A day-time interval.
    Millis(i64),
    /// An `ARRAY`.
    Array(Items<'a>),
    /// A `MAP`. Each item is a [`Value::Row`] of a key and a value.
    Map(Items<'a>),
    /// A `ROW`: its fields' columns, and its place in them.
    Row(&'a [ColumnView<'a>], usize),
}

/// The items of one array or map.
#[derive(Debug, Clone, Copy)]
pub struct Items<'a> {
    column: &'a ColumnView<'a>,
    start: u32,
    end: u32,
}

impl<'a> Items<'a> {
    /// The items' places in the column that holds them.
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// The column that holds them.
    pub fn column(self) -> &'a ColumnView<'a> {
        self.column
    }

    /// The items in order.
    pub fn iter(self) -> impl ExactSizeIterator<Item = Value<'a>> + Clone {
        self.range().map(|index| self.column.get(index))
    }

    /// Gives `take` the items in order. The loop is compiled for each type, so it suits many items.
    #[inline(always)]
    pub fn each(self, take: impl FnMut(Value<'a>)) {
        self.column.visit(Each { items: self, take });
    }

    /// The keys and values of a map, in order.
    pub fn entries(self) -> impl Iterator<Item = (Value<'a>, Value<'a>)> + Clone {
        self.iter().filter_map(|entry| match entry {
            Value::Row([key, value], index) => Some((key.get(index), value.get(index))),
            _ => None,
        })
    }
}

/// A column whose type has been looked up once, so that reading a value is cheap.
#[derive(Debug, Clone)]
pub struct ColumnView<'a> {
    nulls: Option<&'a NullBuffer>,
    values: Values<'a>,
}

#[derive(Debug, Clone)]
#[repr(u8)]
enum Values<'a> {
    Null,
    Boolean(&'a BooleanBuffer),
    TinyInt(&'a [i8]),
    SmallInt(&'a [i16]),
    Int(&'a [i32]),
    BigInt(&'a [i64]),
    Float(&'a [f32]),
    Double(&'a [f64]),
    Decimal(&'a [i128], u8),
    Text(&'a StringArray),
    Bytes(&'a BinaryArray),
    Date(&'a [i32]),
    Time(&'a [i64]),
    Timestamp { ticks: &'a [i64], nanos: bool, instant: bool },
    Months(&'a [i32]),
    Millis(&'a [i64]),
    List { offsets: &'a [i32], items: Box<ColumnView<'a>>, map: bool },
    Row(Vec<ColumnView<'a>>),
}

impl<'a> ColumnView<'a> {
    /// Fails if `array` doesn't hold `data_type`. A `NullArray` holds any type.
    pub fn new(array: &'a ArrayRef, data_type: &DataType) -> Result<Self> {
        let values = Values::new(array, data_type).ok_or_else(|| {
            Error::failed(format!("an Arrow {} column can't hold {data_type}", array.data_type()))
        })?;
        Ok(Self { nulls: array.nulls().filter(|nulls| nulls.null_count() > 0), values })
    }

    /// The columns of a row's fields, or the one column of an array's or a map's items.
    pub fn children(&self) -> &[ColumnView<'a>] {
        match &self.values {
            Values::List { items, .. } => std::slice::from_ref(items),
            Values::Row(fields) => fields,
            _ => &[],
        }
    }

    /// Whether it holds strings.
    #[inline(always)]
    pub fn is_text(&self) -> bool {
        self.strings().is_some()
    }

    /// The UTF-8 in `row`, if [`Self::get`] would give a [`Value::Text`]. This is quicker to copy.
    #[inline(always)]
    pub fn text(&self, row: usize) -> Option<Piece<'a>> {
        let (offsets, data) = self.strings()?;
        let [start, end] = *offsets[row..].first_chunk()?;
        (!self.is_null(row)).then(|| Piece::new(data, start as usize..end as usize))
    }

    /// The offsets and the bytes of a column of text.
    #[inline(always)]
    pub(super) fn strings(&self) -> Option<(&'a [i32], &'a [u8])> {
        let Values::Text(strings) = self.values else { return None };
        Some((strings.value_offsets(), strings.value_data()))
    }

    #[inline(always)]
    pub(super) fn is_null(&self, row: usize) -> bool {
        self.nulls.is_some_and(|nulls| nulls.is_null(row))
    }

    /// The value in `row`, which must be within the column.
    #[inline(always)]
    pub fn get(&self, row: usize) -> Value<'_> {
        if self.is_null(row) { Value::Null } else { self.visit(row) }
    }

    /// Gives `visitor` the reader of this column's type, which takes no notice of NULLs.
    #[inline(always)]
    pub(super) fn visit<'v, V: Visit<'v>>(&'v self, visitor: V) -> V::Output {
        match self.values {
            Values::Null => visitor.with(|_| Value::Null),
            Values::Boolean(values) => visitor.with(|row| Value::Boolean(values.value(row))),
            Values::TinyInt(values) => visitor.with(|row| Value::Int(values[row].into())),
            Values::SmallInt(values) => visitor.with(|row| Value::Int(values[row].into())),
            Values::Int(values) => visitor.with(|row| Value::Int(values[row].into())),
            Values::BigInt(values) => visitor.with(|row| Value::Int(values[row])),
            Values::Float(values) => visitor.with(|row| Value::Float(values[row])),
            Values::Double(values) => visitor.with(|row| Value::Double(values[row])),
            Values::Decimal(values, scale) => {
                visitor.with(|row| Value::Decimal(values[row], scale))
            }
            Values::Text(values) => visitor.with(|row| Value::Text(values.value(row))),
            Values::Bytes(values) => visitor.with(|row| Value::Bytes(values.value(row))),
            Values::Date(values) => visitor.with(|row| Value::Date(values[row])),
            Values::Time(values) => visitor.with(|row| Value::Time(values[row])),
            Values::Timestamp { ticks, nanos, instant } => {
                let moment = |row: usize| match nanos {
                    true => Moment::from_nanos(ticks[row]),
                    false => Moment::from_micros(ticks[row]),
                };
                match instant {
                    true => visitor.with(|row| Value::Instant(moment(row))),
                    false => visitor.with(|row| Value::Timestamp(moment(row))),
                }
            }
            Values::Months(values) => visitor.with(|row| Value::Months(values[row])),
            Values::Millis(values) => visitor.with(|row| Value::Millis(values[row])),
            Values::List { offsets, ref items, map } => visitor.with(|row| {
                let (start, end) = (offsets[row] as u32, offsets[row + 1] as u32);
                let items = Items { column: items, start, end };
                if map { Value::Map(items) } else { Value::Array(items) }
            }),
            Values::Row(ref fields) => visitor.with(|row| Value::Row(fields, row)),
        }
    }
}

/// Work on a column that is compiled anew for each type.
pub(super) trait Visit<'v> {
    type Output;

    fn with(self, read: impl Fn(usize) -> Value<'v>) -> Self::Output;
}

/// Reads the row of this number.
impl<'v> Visit<'v> for usize {
    type Output = Value<'v>;

    #[inline(always)]
    fn with(self, read: impl Fn(usize) -> Value<'v>) -> Value<'v> {
        read(self)
    }
}

struct Each<'v, F> {
    items: Items<'v>,
    take: F,
}

impl<'v, F: FnMut(Value<'v>)> Visit<'v> for Each<'v, F> {
    type Output = ();

    #[inline(never)]
    fn with(mut self, read: impl Fn(usize) -> Value<'v>) {
        for row in self.items.range() {
            // Two calls, so that each is compiled for one kind of value.
            match self.items.column.is_null(row) {
                true => (self.take)(Value::Null),
                false => (self.take)(read(row)),
            }
        }
    }
}

impl<'a> Values<'a> {
    fn new(array: &'a ArrayRef, data_type: &DataType) -> Option<Self> {
        fn slice<T: ArrowPrimitiveType>(array: &ArrayRef) -> Option<&[T::Native]> {
            Some(array.as_primitive_opt::<T>()?.values())
        }
        if array.data_type().is_null() {
            return Some(Self::Null);
        }
        Some(match data_type {
            DataType::Null => return None,
            DataType::Boolean => Self::Boolean(array.as_boolean_opt()?.values()),
            DataType::TinyInt => Self::TinyInt(slice::<Int8Type>(array)?),
            DataType::SmallInt => Self::SmallInt(slice::<Int16Type>(array)?),
            DataType::Int => Self::Int(slice::<Int32Type>(array)?),
            DataType::BigInt => Self::BigInt(slice::<Int64Type>(array)?),
            DataType::Float => Self::Float(slice::<Float32Type>(array)?),
            DataType::Double => Self::Double(slice::<Float64Type>(array)?),
            DataType::Decimal(_, scale) => Self::Decimal(slice::<Decimal128Type>(array)?, *scale),
            DataType::Char(_) | DataType::Varchar(_) => Self::Text(array.as_string_opt()?),
            DataType::Binary(_) | DataType::Varbinary(_) => Self::Bytes(array.as_binary_opt()?),
            DataType::Date => Self::Date(slice::<Date32Type>(array)?),
            DataType::Time(_) => Self::Time(slice::<Time64NanosecondType>(array)?),
            DataType::Timestamp(precision) | DataType::TimestampLtz(precision) => {
                let nanos = *precision > 6;
                let ticks = match nanos {
                    true => slice::<TimestampNanosecondType>(array)?,
                    false => slice::<TimestampMicrosecondType>(array)?,
                };
                let instant = matches!(data_type, DataType::TimestampLtz(_));
                Self::Timestamp { ticks, nanos, instant }
            }
            DataType::IntervalYearMonth => Self::Months(slice::<IntervalYearMonthType>(array)?),
            DataType::IntervalDayTime => Self::Millis(slice::<DurationMillisecondType>(array)?),
            DataType::Array(_) | DataType::Map(..) => {
                let list = array.as_list_opt::<i32>()?;
                let items = ColumnView::new(list.values(), &data_type.item()?).ok()?.into();
                let map = matches!(data_type, DataType::Map(..));
                Self::List { offsets: list.value_offsets(), items, map }
            }
            DataType::Row(fields) => {
                let columns = array.as_struct_opt()?.columns().iter().zip(fields);
                let views = columns.map(|(array, field)| ColumnView::new(array, &field.data_type));
                Self::Row(views.collect::<Result<_>>().ok()?)
            }
        })
    }
}
