//! Rows to JSON objects.

use std::ops::Range;

use connector_core::column::{ColumnView, Items, Sheet, Value};
use connector_core::format::{EncodedRows, Encoder, Format};
use connector_core::text::scan::Piece;
use connector_core::text::{self, Cell, DecimalStyle, Fraction, Out, TimestampWriter};
use connector_core::{Batch, Result, Schema};

use crate::options::{self, NullKeyMode, Standard};
use crate::shape::{Kind, Object, Shape};
use crate::spell;

pub struct JsonEncoder {
    table: Object,
    date_separator: u8,
    decimals: DecimalStyle,
    omit_nulls: bool,
    null_key_mode: NullKeyMode,
    null_key: String,
    null_key_option: String,
}

/// The map that has a NULL key, when that is an error.
struct NullKey<'a>(&'a Shape);

/// One column of one batch, or a part of one.
struct Column<'a> {
    view: &'a ColumnView<'a>,
    spelling: Spelling<'a>,
}

#[repr(u8)]
enum Spelling<'a> {
    Text,
    Scalar,
    Timestamp(TimestampWriter),
    Row(Members<'a>),
    Array(Box<Column<'a>>),
    /// The map itself, its keys and its values.
    Map(&'a Shape, &'a ColumnView<'a>, Box<Column<'a>>),
}

type Members<'a> = Vec<(Piece<'a>, Column<'a>)>;

type Written<'a> = Result<(), NullKey<'a>>;

impl JsonEncoder {
    pub fn new(schema: &Schema, format: &Format) -> Result<Self> {
        let given = &format.options;
        Ok(Self {
            table: Object::new(schema, "")?,
            date_separator: match given.get(&options::TIMESTAMP_STANDARD)? {
                Standard::Sql => b' ',
                Standard::Iso => b'T',
            },
            decimals: match given.get(&options::PLAIN_DECIMALS)? {
                true => DecimalStyle::Plain,
                false => DecimalStyle::Stripped,
            },
            omit_nulls: given.get(&options::IGNORE_NULL_FIELDS)?,
            null_key_mode: given.get(&options::NULL_KEY_MODE)?,
            null_key: given.get(&options::NULL_KEY_LITERAL)?,
            null_key_option: given.full_key(options::NULL_KEY_MODE.key()),
        })
    }

    fn plan<'a>(&self, shape: &'a Shape, view: &'a ColumnView<'a>) -> Column<'a> {
        let spelling = match (&shape.kind, view.children()) {
            (Kind::Text, _) => Spelling::Text,
            (Kind::Row(object), fields) => Spelling::Row(self.plan_members(object, fields)),
            (Kind::Array(item), [items]) => Spelling::Array(self.plan(item, items).into()),
            (Kind::Map(item), [entries]) if let [keys, values] = entries.children() => {
                Spelling::Map(shape, keys, self.plan(item, values).into())
            }
            _ if shape.field.data_type.is_timestamp() => {
                Spelling::Timestamp(TimestampWriter::new(b'"', self.date_separator))
            }
            _ => Spelling::Scalar,
        };
        Column { view, spelling }
    }

    fn plan_members<'a>(&self, object: &'a Object, views: &'a [ColumnView<'a>]) -> Members<'a> {
        let members = object.members.iter().zip(views);
        members.map(|(member, view)| (member.lead.text(), self.plan(&member.shape, view))).collect()
    }

    /// Spells a column's short scalars. The other values are left to [`Self::value`].
    #[inline(never)]
    fn fill(&self, sheet: &mut Sheet, index: usize, Column { view, spelling }: &mut Column<'_>) {
        match spelling {
            Spelling::Text => sheet.fill_text(
                index,
                view,
                #[inline(always)]
                |text, cell| match text {
                    Some(text) => spell::string(text, cell),
                    None if self.omit_nulls => cell.void(),
                    None => null(cell),
                },
            ),
            Spelling::Scalar | Spelling::Timestamp(_) => sheet.fill(
                index,
                view,
                #[inline(always)]
                |value, cell| match value {
                    Value::Null if self.omit_nulls => cell.void(),
                    value => self.scalar(value, spelling, cell),
                },
            ),
            _ => {}
        }
    }

    /// Writes one row of `members`. Those that have a cell, and a lead to go with it, are copied.
    #[inline(always)]
    fn object<'a>(
        &self,
        members: &mut Members<'a>,
        row: usize,
        (leads, cells): (&[Cell], &[Cell]),
        out: &mut Vec<u8>,
    ) -> Written<'a> {
        let (start, mut index) = (out.len(), 0);
        loop {
            if index < cells.len() {
                index += Cell::join(&leads[index..], &cells[index..], out);
            }
            let Some((lead, column)) = members.get_mut(index) else { break };
            if !(self.omit_nulls && is_null(column.view, row)) {
                lead.append_to(out);
                self.value(column, row, out)?;
            }
            index += 1;
        }
        match out.get_mut(start) {
            Some(first) => *first = b'{',
            None => out.push(b'{'),
        }
        out.push(b'}');
        Ok(())
    }

    #[inline(never)]
    fn nested_row<'a>(
        &self,
        members: &mut Members<'a>,
        row: usize,
        out: &mut Vec<u8>,
    ) -> Written<'a> {
        self.object(members, row, (&[], &[]), out)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn value<'a>(&self, column: &mut Column<'a>, row: usize, out: &mut Vec<u8>) -> Written<'a> {
        let Column { view, spelling } = column;
        if let Spelling::Text = spelling
            && let Some(text) = view.text(row)
        {
            spell::string(text, out);
            return Ok(());
        }
        match view.get(row) {
            Value::Row(_, row) if let Spelling::Row(members) = spelling => {
                self.nested_row(members, row, out)?
            }
            Value::Array(items) if let Spelling::Array(item) = spelling => {
                self.array(item, items, out)?
            }
            Value::Map(entries) if let Spelling::Map(map, keys, values) = spelling => {
                self.map(map, keys, values, entries.range(), out)?;
            }
            value => self.scalar(value, spelling, out),
        }
        Ok(())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn scalar(&self, value: Value<'_>, spelling: &mut Spelling<'_>, out: &mut impl Out) {
        match value {
            Value::Boolean(value) => text::write_boolean(value, out),
            Value::Int(value) | Value::Millis(value) => text::write_int(value, out),
            Value::Months(value) => text::write_int(value.into(), out),
            Value::Float(value) if value.is_finite() => text::write_float(value, out),
            Value::Double(value) if value.is_finite() => text::write_float(value, out),
            Value::Decimal(digits, scale) => text::write_decimal(digits, scale, self.decimals, out),
            Value::Date(days) => quoted(
                out,
                #[inline(always)]
                |out| text::write_date(days, out),
            ),
            Value::Time(nanos) => {
                quoted(out, |out| text::write_time(nanos, Fraction::Trimmed, out))
            }
            // JSON has no number for NaN and the infinities.
            Value::Float(_) | Value::Double(_) | Value::Bytes(_) => {
                out.long(|out| quoted(out, |out| value.write_plain(out)))
            }
            Value::Timestamp(moment) if let Spelling::Timestamp(writer) = spelling => {
                writer.write(moment, false, out)
            }
            Value::Instant(moment) if let Spelling::Timestamp(writer) = spelling => {
                writer.write(moment, true, out)
            }
            _ => null(out),
        }
    }

    #[inline(never)]
    fn array<'a>(
        &self,
        column: &mut Column<'a>,
        items: Items<'_>,
        out: &mut Vec<u8>,
    ) -> Written<'a> {
        out.push(b'[');
        if let Spelling::Scalar = column.spelling {
            items.each(
                #[inline(always)]
                |item| {
                    self.scalar(item, &mut Spelling::Scalar, out);
                    out.push(b',');
                },
            );
        } else {
            for place in items.range() {
                self.value(column, place, out)?;
                out.push(b',');
            }
        }
        close(b']', out);
        Ok(())
    }

    #[inline(never)]
    fn map<'a>(
        &self,
        map: &'a Shape,
        keys: &ColumnView<'_>,
        values: &mut Column<'a>,
        places: Range<usize>,
        out: &mut Vec<u8>,
    ) -> Written<'a> {
        out.push(b'{');
        for place in places {
            let key = match (keys.text(place), self.null_key_mode) {
                (Some(key), _) => key,
                (_, NullKeyMode::Literal) => self.null_key.as_str().into(),
                (_, NullKeyMode::Drop) => continue,
                (_, NullKeyMode::Fail) => return Err(NullKey(map)),
            };
            spell::string(key, out);
            out.push(b':');
            self.value(values, place, out)?;
            out.push(b',');
        }
        close(b'}', out);
        Ok(())
    }
}

impl Encoder for JsonEncoder {
    fn encode(&self, batch: &Batch, out: &mut EncodedRows) -> Result<()> {
        const SAMPLE_ROWS: usize = 16;
        let views = batch.views()?;
        let mut members = self.plan_members(&self.table, &views);
        let leads: Vec<_> = members.iter().map(|(lead, _)| Cell::of(lead.bytes())).collect();
        let mut sheet = Sheet::new(members.len(), batch.len());
        while sheet.advance() {
            for (index, (lead, column)) in members.iter_mut().enumerate() {
                if lead.len() <= Cell::WIDTH {
                    self.fill(&mut sheet, index, column);
                }
            }
            for (row, cells) in sheet.rows() {
                if row == SAMPLE_ROWS {
                    let expected = out.bytes.len() / SAMPLE_ROWS * (batch.len() - row) * 9 / 8;
                    out.bytes.reserve(expected.min(8 * connector_core::Chunk::TARGET_SIZE));
                }
                match self.object(&mut members, row, (&leads, cells), &mut out.bytes) {
                    Ok(()) => out.end_row(),
                    Err(NullKey(map)) => out.reject_row(format!(
                        "column `{}`: JSON can't hold a map's NULL key; set `{}` to DROP or LITERAL",
                        map.field.name, self.null_key_option
                    )),
                }
            }
        }
        Ok(())
    }
}

#[inline(never)]
fn is_null(view: &ColumnView<'_>, row: usize) -> bool {
    matches!(view.get(row), Value::Null)
}

#[inline(always)]
fn null(out: &mut impl Out) {
    out.first(b"null", 4);
}

#[inline(always)]
fn quoted<O: Out>(out: &mut O, write: impl FnOnce(&mut O)) {
    out.byte(b'"');
    write(out);
    out.byte(b'"');
}

/// Puts `bracket` in the place of the comma after the last item, if there is one.
#[inline(always)]
fn close(bracket: u8, out: &mut Vec<u8>) {
    match out.last_mut() {
        Some(last @ b',') => *last = bracket,
        _ => out.push(bracket),
    }
}
