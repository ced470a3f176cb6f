//! Spells a few rows at a time, column by column.
//!
//! A loop over one column looks its type up once, and no value waits for the length of the last.

use std::ops::Range;

use super::view::Visit;
use super::{ColumnView, Value};
use crate::text::Cell;
use crate::text::scan::Piece;

/// So many cells fit the nearest cache. Wide rows take more, so that a column's loop pays.
const CELLS: usize = 384;
const LEAST_ROWS: usize = 12;

/// The cells of some rows of a batch. Those of a column that isn't filled are void.
#[derive(Debug)]
pub struct Sheet {
    cells: Vec<Cell>,
    width: usize,
    rows: Range<usize>,
    all_rows: usize,
}

impl Sheet {
    /// A sheet for a batch of this size. It starts before the first row.
    pub fn new(columns: usize, rows: usize) -> Self {
        let width = columns.max(1);
        let height = (CELLS / width).max(LEAST_ROWS).min(rows);
        Self { cells: vec![Cell::VOID; width * height], width, rows: 0..0, all_rows: rows }
    }

    /// Moves on to the next rows, if there are any.
    pub fn advance(&mut self) -> bool {
        let start = self.rows.end;
        self.rows = start..self.all_rows.min(start + self.cells.len() / self.width);
        !self.rows.is_empty()
    }

    /// Fills the cells of `column` with what `spell` makes of the values in `view`.
    #[inline(always)]
    pub fn fill(
        &mut self,
        column: usize,
        view: &ColumnView<'_>,
        spell: impl FnMut(Value<'_>, &mut Cell),
    ) {
        view.visit(Filling { sheet: self, column, view, spell });
    }

    /// The same for a column of text, whose values are quicker to copy as pieces. NULL is `None`.
    #[inline(always)]
    pub fn fill_text(
        &mut self,
        column: usize,
        view: &ColumnView<'_>,
        mut spell: impl FnMut(Option<Piece<'_>>, &mut Cell),
    ) {
        let Some((offsets, data)) = view.strings() else { return };
        let bounds = offsets[self.rows.start..=self.rows.end].array_windows();
        for ((row, cells), [start, end]) in self.rows_mut().zip(bounds) {
            let text = Piece::new(data, *start as usize..*end as usize);
            spell((!view.is_null(row)).then_some(text), cells[column].cleared());
        }
    }

    /// Each row's number in the batch, and its cells.
    #[inline(always)]
    pub fn rows(&self) -> impl Iterator<Item = (usize, &[Cell])> {
        self.rows.clone().zip(self.cells.chunks_exact(self.width))
    }

    #[inline(always)]
    fn rows_mut(&mut self) -> impl Iterator<Item = (usize, &mut [Cell])> {
        self.rows.clone().zip(self.cells.chunks_exact_mut(self.width))
    }
}

struct Filling<'s, S> {
    sheet: &'s mut Sheet,
    column: usize,
    view: &'s ColumnView<'s>,
    spell: S,
}

impl<'v, S: FnMut(Value<'_>, &mut Cell)> Visit<'v> for Filling<'_, S> {
    type Output = ();

    #[inline(never)]
    fn with(mut self, read: impl Fn(usize) -> Value<'v>) {
        for (row, cells) in self.sheet.rows_mut() {
            let cell = cells[self.column].cleared();
            // Two calls, so that each is compiled for one kind of value.
            match self.view.is_null(row) {
                true => (self.spell)(Value::Null, cell),
                false => (self.spell)(read(row), cell),
            }
        }
    }
}
