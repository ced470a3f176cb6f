use serde::de::value::SeqDeserializer;
use serde::de::{
    self, DeserializeSeed, Deserializer, IntoDeserializer, MapAccess, Unexpected, Visitor,
};

use super::Mismatch;
use crate::DataType;
use crate::column::{ColumnView, Value};

/// A value, with the type that names its fields.
pub(super) struct Cell<'a>(pub Value<'a>, pub &'a DataType);

impl<'de> IntoDeserializer<'de, Mismatch> for Cell<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Cell<'_> {
    type Error = Mismatch;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match (self.0, self.1) {
            (Value::Null, _) => visitor
                .visit_unit()
                .map_err(|Mismatch(it)| Mismatch(it.replace("unit value", "NULL"))),
            (Value::Boolean(value), _) => visitor.visit_bool(value),
            (Value::Int(value) | Value::Millis(value), _) => visitor.visit_i64(value),
            (Value::Months(value), _) => visitor.visit_i32(value),
            (Value::Float(value), _) => visitor.visit_f32(value),
            (Value::Double(value), _) => visitor.visit_f64(value),
            (Value::Text(text), _) => visitor.visit_str(text),
            (Value::Bytes(bytes), _) => visitor.visit_bytes(bytes),
            (Value::Array(items), DataType::Array(item)) => {
                SeqDeserializer::new(items.iter().map(|value| Cell(value, item)))
                    .deserialize_any(visitor)
            }
            (Value::Map(items), DataType::Map(key, value)) => {
                let entries =
                    items.entries().map(|entry| (Cell(entry.0, key), Cell(entry.1, value)));
                de::value::MapDeserializer::new(entries).deserialize_any(visitor)
            }
            (Value::Row(columns, row), DataType::Row(fields)) => {
                visitor.visit_map(Fields { columns, fields, row })
            }
            (value, _) => visitor.visit_string(value.to_string().replacen(' ', "T", 1)),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match self.0 {
            Value::Null => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match self.0 {
            Value::Timestamp(moment) | Value::Instant(moment) => visitor.visit_i64(moment.millis()),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match self.0 {
            Value::Decimal(..) => {
                visitor.visit_f64(self.0.to_string().parse().map_err(de::Error::custom)?)
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        self.deserialize_f64(visitor)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match (self.0, self.1) {
            (Value::Bytes(bytes), _) => {
                SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor)
            }
            (Value::Row(columns, row), DataType::Row(fields)) => {
                let cells = columns
                    .iter()
                    .zip(fields)
                    .map(|(column, it)| Cell(column.get(row), &it.data_type));
                SeqDeserializer::new(cells).deserialize_any(visitor)
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(
        self,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        match self.0 {
            Value::Text(name) => visitor.visit_enum(name.into_deserializer()),
            other => Err(de::Error::invalid_type(Unexpected::Other(&other.to_string()), &visitor)),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 u8 u16 u32 u64 char str string bytes byte_buf unit unit_struct map struct identifier
        i128 u128
    }
}

/// The fields of one row that haven't been visited yet.
struct Fields<'a> {
    columns: &'a [ColumnView<'a>],
    fields: &'a [crate::Field],
    row: usize,
}

impl<'de> MapAccess<'de> for Fields<'_> {
    type Error = Mismatch;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Mismatch> {
        self.fields
            .first()
            .map(|field| seed.deserialize(field.name.as_str().into_deserializer()))
            .transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Mismatch> {
        let next = self.fields.split_off_first().zip(self.columns.split_off_first());
        let (field, column) = next.ok_or_else(|| Mismatch("the row has no more columns".into()))?;
        let value = seed.deserialize(Cell(column.get(self.row), &field.data_type));
        value.map_err(|error| error.in_column(&field.name))
    }
}
