use serde::Serialize;
use serde::ser::{self, Error as _, Impossible, Serializer};

use super::Mismatch;
use crate::DataType;
use crate::column::{ColumnBuilder, Value};
use crate::options::suggestion;
use crate::text::{Locale, ValueError, excerpt};

/// The place for one value.
pub(super) struct Slot<'a> {
    pub column: &'a mut ColumnBuilder,
    pub data_type: &'a DataType,
    pub locale: &'a Locale,
}

type Done = Result<(), Mismatch>;

impl<'a> Slot<'a> {
    fn push(self, value: Value<'_>) -> Done {
        let pushed = match (value, self.column.push(value)) {
            (Value::Text(text), Err(ValueError::WrongKind)) => {
                self.column.push_text(text, self.locale)
            }
            // By way of text, a float gives a decimal the digits that it prints as.
            (Value::Int(_) | Value::Float(_) | Value::Double(_), Err(ValueError::WrongKind))
                if self.data_type.is_numeric() =>
            {
                self.column.push_text(&value.to_string(), self.locale)
            }
            (Value::Int(millis), Err(ValueError::WrongKind)) if self.data_type.is_timestamp() => {
                let moment = crate::text::Moment::from_millis(millis);
                self.column
                    .push(Value::Instant(moment))
                    .or_else(|_| self.column.push(Value::Timestamp(moment)))
            }
            (_, pushed) => pushed,
        };
        let shown = || excerpt(value.to_string().as_bytes());
        pushed.map_err(|error| {
            Mismatch(format!("{} doesn't fit {}: {error}", shown(), self.data_type))
        })
    }

    fn nested(self, what: &str, fits: bool) -> Result<Nested<'a>, Mismatch> {
        match fits || matches!(self.data_type, DataType::Row(_)) {
            true => Ok(Nested { slot: self, next: 0, bytes: Vec::new(), entry: None }),
            false => Err(Mismatch(format!("{what} doesn't fit {}", self.data_type))),
        }
    }
}

macro_rules! scalars {
    ($($method:ident($kind:ty) as $variant:ident,)+) => {$(
        fn $method(self, value: $kind) -> Done {
            self.push(Value::$variant(value.into()))
        }
    )+};
}

impl<'a> Serializer for Slot<'a> {
    type Ok = ();
    type Error = Mismatch;
    type SerializeSeq = Nested<'a>;
    type SerializeTuple = Nested<'a>;
    type SerializeTupleStruct = Nested<'a>;
    type SerializeMap = Nested<'a>;
    type SerializeStruct = Nested<'a>;
    type SerializeTupleVariant = Impossible<(), Mismatch>;
    type SerializeStructVariant = Impossible<(), Mismatch>;

    scalars! {
        serialize_bool(bool) as Boolean,
        serialize_i8(i8) as Int,
        serialize_i16(i16) as Int,
        serialize_i32(i32) as Int,
        serialize_i64(i64) as Int,
        serialize_u8(u8) as Int,
        serialize_u16(u16) as Int,
        serialize_u32(u32) as Int,
        serialize_f32(f32) as Float,
        serialize_f64(f64) as Double,
        serialize_bytes(&[u8]) as Bytes,
    }

    fn serialize_u64(self, value: u64) -> Done {
        match i64::try_from(value) {
            Ok(value) => self.serialize_i64(value),
            Err(_) => self.serialize_str(&value.to_string()),
        }
    }

    fn serialize_str(self, text: &str) -> Done {
        self.push(Value::Text(text))
    }

    fn serialize_char(self, value: char) -> Done {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    fn serialize_none(self) -> Done {
        self.push(Value::Null)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Done {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Done {
        self.serialize_none()
    }

    fn serialize_unit_struct(self, _: &str) -> Done {
        self.serialize_none()
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Done {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Done {
        value.serialize(self)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Nested<'a>, Mismatch> {
        if let (DataType::Map(..), Some(entry)) = (self.data_type, self.data_type.item()) {
            return Ok(Nested { entry: Some(entry), ..self.nested("", true)? });
        }
        let fits = matches!(self.data_type, DataType::Array(_)) || self.data_type.is_binary();
        self.nested("a sequence", fits)
    }

    fn serialize_tuple(self, length: usize) -> Result<Nested<'a>, Mismatch> {
        self.serialize_seq(Some(length))
    }

    fn serialize_tuple_struct(self, _: &str, length: usize) -> Result<Nested<'a>, Mismatch> {
        self.serialize_seq(Some(length))
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Nested<'a>, Mismatch> {
        let fits = matches!(self.data_type, DataType::Map(..));
        self.nested("a map", fits)
    }

    fn serialize_struct(self, name: &str, _: usize) -> Result<Nested<'a>, Mismatch> {
        self.nested(name, false)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: &str,
        _: u32,
        _: &str,
        _: &T,
    ) -> Done {
        Err(has_data(name))
    }

    fn serialize_tuple_variant(
        self,
        name: &str,
        _: u32,
        _: &str,
        _: usize,
    ) -> Result<Impossible<(), Mismatch>, Mismatch> {
        Err(has_data(name))
    }

    fn serialize_struct_variant(
        self,
        name: &str,
        _: u32,
        _: &str,
        _: usize,
    ) -> Result<Impossible<(), Mismatch>, Mismatch> {
        Err(has_data(name))
    }
}

fn has_data(name: &str) -> Mismatch {
    Mismatch(format!("the enum {name} has variants with data, which no column can hold"))
}

/// A row, an array, a map or bytes that is being filled.
pub(super) struct Nested<'a> {
    slot: Slot<'a>,
    /// In a row, the field that comes next.
    next: usize,
    bytes: Vec<u8>,
    /// Set for a map that is given as a sequence of keys with their values.
    entry: Option<DataType>,
}

impl Nested<'_> {
    fn item<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        let Slot { column, data_type, locale } = &mut self.slot;
        if let Some(data_type) = &self.entry {
            return value.serialize(Slot { column: &mut column.children()[0], data_type, locale });
        }
        match data_type {
            DataType::Array(data_type) => {
                value.serialize(Slot { column: &mut column.children()[0], data_type, locale })
            }
            DataType::Map(key, item) => {
                let (entries, half) = (&mut column.children()[0], self.next % 2);
                let data_type = [key, item][half];
                value.serialize(Slot {
                    column: &mut entries.children()[half],
                    data_type,
                    locale,
                })?;
                self.next += 1;
                if half == 1 { entries.end_nested().map_err(Mismatch::custom) } else { Ok(()) }
            }
            DataType::Row(fields) => {
                let too_many =
                    || Mismatch(format!("there are more values than the {} columns", fields.len()));
                let (field, rows) = (fields.get(self.next).ok_or_else(too_many)?, column.len());
                let column = &mut column.children()[self.next];
                self.next += 1;
                column.truncate(rows);
                let pushed = value.serialize(Slot { column, data_type: &field.data_type, locale });
                pushed.map_err(|error| error.in_column(&field.name))
            }
            _ => {
                let byte = serde_json::to_value(value).and_then(serde_json::from_value);
                byte.map(|byte| self.bytes.push(byte)).map_err(Mismatch::custom)
            }
        }
    }

    /// Makes the field `name` of a row the next.
    fn seek(&mut self, name: &str) -> Done {
        let DataType::Row(fields) = self.slot.data_type else { return Ok(()) };
        if fields.get(self.next).is_none_or(|field| field.name != name) {
            self.next = fields.iter().position(|field| field.name == name).ok_or_else(|| {
                let hint = suggestion(name, fields.iter().map(|field| &field.name));
                Mismatch(format!("there is no column `{name}`{hint}"))
            })?;
        }
        Ok(())
    }

    fn finish(self) -> Done {
        let Slot { column, data_type, .. } = self.slot;
        if data_type.is_binary() {
            return column.push(Value::Bytes(&self.bytes)).map_err(Mismatch::custom);
        }
        if let DataType::Row(_) = data_type {
            let rows = column.len();
            column
                .children()
                .iter_mut()
                .filter(|field| field.len() == rows)
                .for_each(ColumnBuilder::push_null);
        }
        column.end_nested().map_err(Mismatch::custom)
    }
}

macro_rules! sequences {
    ($($kind:ident::$method:ident),+) => {$(
        impl ser::$kind for Nested<'_> {
            type Ok = ();
            type Error = Mismatch;

            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
                self.item(value)
            }

            fn end(self) -> Done {
                self.finish()
            }
        }
    )+};
}
sequences!(
    SerializeSeq::serialize_element,
    SerializeTuple::serialize_element,
    SerializeTupleStruct::serialize_field
);

impl ser::SerializeMap for Nested<'_> {
    type Ok = ();
    type Error = Mismatch;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Done {
        if let DataType::Map(..) = self.slot.data_type {
            return self.item(key);
        }
        let name = serde_json::to_value(key).map_err(Mismatch::custom)?;
        self.seek(
            name.as_str().ok_or_else(|| Mismatch(format!("the key {name} can't name a column")))?,
        )
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        self.item(value)
    }

    fn end(self) -> Done {
        self.finish()
    }
}

impl ser::SerializeStruct for Nested<'_> {
    type Ok = ();
    type Error = Mismatch;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Done {
        self.seek(name)?;
        self.item(value)
    }

    fn end(self) -> Done {
        self.finish()
    }
}
