//! Reads an object into columns: those of a table, or the fields of a `ROW`.

use connector_core::column::ColumnBuilder;
use connector_core::text::json::Cursor;

use super::{Failed, Read, Reading};
use crate::keys::Found;
use crate::shape::{Kind, Object};

/// It pays to skim so many bytes of an object, if no more of their keys are known than unknown.
const LONG_REST: usize = 96;

impl Reading<'_> {
    /// Fills place `row` of `columns` from an object. Gives whether all its keys were unknown.
    #[inline(never)]
    pub(super) fn object(
        &mut self,
        json: &mut Cursor<'_>,
        object: &Object,
        columns: &mut [ColumnBuilder],
        row: usize,
    ) -> Read<bool> {
        json.lend(
            #[inline(always)]
            |json| {
                // Keys mostly come in the table's order.
                let mut filled = 0;
                for (member, column) in object.members.iter().zip(&mut *columns) {
                    if member.lead.starts(json.rest()) {
                        json.go_to(json.place() + member.lead.len());
                    } else if filled > 0 && member.spaced_lead.starts(json.rest()) {
                        json.go_to(json.place() + member.spaced_lead.len());
                    } else {
                        break;
                    }
                    self.value(json, &member.shape, column)?;
                    filled += 1;
                }
                if filled == columns.len() && filled > 0 && json.eat(b'}') {
                    return Ok(false);
                }
                json.lend(|json| self.any_members(json, object, columns, row, filled))
            },
        )
    }

    /// Goes on with an object of which `filled` members have been read.
    #[inline(never)]
    fn any_members(
        &mut self,
        cursor: &mut Cursor<'_>,
        object: &Object,
        columns: &mut [ColumnBuilder],
        row: usize,
        mut filled: usize,
    ) -> Read<bool> {
        let json = &mut { *cursor };
        let (waiting_from, mut expected, mut unknown) = (self.waiting.len(), filled, 0);
        let mut first_unknown = (0, 0);
        let mut more = match filled {
            0 if json.eat(b'{') => !json.eat(b'}'),
            0 => return Err(Failed),
            _ => json.more(b'}')?,
        };
        while more {
            json.peek();
            let place = json.place();
            let found = match object.members.get(expected) {
                Some(member) if member.label.starts(json.rest()) => {
                    json.go_to(place + member.label.len());
                    Found::Exact(expected)
                }
                _ => look_up(json, object)?,
            };
            match found {
                Found::Exact(index) => {
                    filled += self.member(json, object, index, columns, row)?;
                    expected = index + 1;
                }
                Found::OtherCase(index) => self.waiting.push((index, json.skip()?.start)),
                Found::Nothing => {
                    if unknown == 0 {
                        first_unknown = (place, filled);
                        let (from, mut rest) = (self.key_places.len(), *json);
                        rest.go_to(place);
                        if self.skims && rest.find_keys(&mut self.key_places) {
                            let keys = self.key_places.len() - from;
                            let picked = self.picked(rest, from, object, columns, row)?;
                            (filled, unknown) = (filled + picked, keys - picked);
                            json.go_to(rest.place());
                            break;
                        }
                    }
                    unknown += json.skip().map(|_| 1)?;
                }
            }
            more = json.more(b'}')?;
        }
        cursor.go_to(json.place());
        if unknown > 0 {
            let (place, filled_before) = first_unknown;
            self.skims = json.place() - place >= LONG_REST && unknown >= filled - filled_before;
        }
        let stranger = unknown > 0 && filled == 0 && self.waiting.len() == waiting_from;
        if filled < columns.len() {
            self.fill_rest(*json, object, columns, row, waiting_from)?;
        }
        self.waiting.truncate(waiting_from);
        Ok(stranger)
    }

    /// Reads the members whose keys are at the places `from` on, if they name a column. Gives how
    /// many columns that has filled.
    #[inline(never)]
    fn picked(
        &mut self,
        mut cursor: Cursor<'_>,
        from: usize,
        object: &Object,
        columns: &mut [ColumnBuilder],
        row: usize,
    ) -> Read<usize> {
        let (json, mut filled) = (&mut cursor, 0);
        // No branch could predict which keys are worth a closer look.
        let (places, mut likely) = (&mut self.key_places[from..], 0);
        for key in 0..places.len() {
            places[likely] = places[key];
            likely += usize::from(object.keys.may_name(&json.text().as_bytes()[places[key] + 1..]));
        }
        for key in from..from + likely {
            json.go_to(self.key_places[key]);
            match look_up(json, object)? {
                Found::Exact(index) => filled += self.member(json, object, index, columns, row)?,
                Found::OtherCase(index) => self.waiting.push((index, json.place())),
                Found::Nothing => {}
            }
        }
        self.key_places.truncate(from);
        Ok(filled)
    }

    /// Reads the value of column `index`. Gives 1, or 0 if it replaces that of the same key.
    #[inline(always)]
    fn member(
        &mut self,
        json: &mut Cursor<'_>,
        object: &Object,
        index: usize,
        columns: &mut [ColumnBuilder],
        row: usize,
    ) -> Read<usize> {
        let column = &mut columns[index];
        let is_first = column.len() == row;
        if !is_first {
            column.truncate(row);
        }
        self.value(json, &object.members[index].shape, column)?;
        Ok(is_first.into())
    }

    #[inline(never)]
    fn fill_rest(
        &mut self,
        json: Cursor<'_>,
        object: &Object,
        columns: &mut [ColumnBuilder],
        row: usize,
        waiting_from: usize,
    ) -> Read {
        for waiting in (waiting_from..self.waiting.len()).rev() {
            let (index, place) = self.waiting[waiting];
            if columns[index].len() == row {
                self.value_at(json, place, &object.members[index].shape, &mut columns[index])?;
            }
        }
        for (member, column) in object.members.iter().zip(columns) {
            if column.len() > row {
                continue;
            } else if self.rules.require_fields && !matches!(member.shape.kind, Kind::Unused) {
                let name = &member.shape.field.name;
                self.reason = Some(format!(
                    "column `{name}`: the key is missing, and `fail-on-missing-field` is true"
                ));
                return Err(Failed);
            }
            column.push_null();
        }
        Ok(())
    }
}

/// Passes a key, and says which column it names.
#[inline(always)]
fn look_up(json: &mut Cursor<'_>, object: &Object) -> Read<Found> {
    Ok(match json.key()? {
        key if key.has_escapes => object.keys.look_up(key.unescaped()[..].into()),
        key => object.keys.look_up(key.inside),
    })
}
