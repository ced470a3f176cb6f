//! The sink of a bare `SELECT`: a table on standard output that grows as rows arrive.

use std::iter::repeat_n;

use connector_core::sink::{Commit, Encoded, SinkProperties, SinkStart};
use connector_core::terminal::{StandardStream, claim};
use connector_core::{
    Batch, BoxSink, IoContext, Result, Schema, Sink, State, Writer, Zone, async_trait,
};
use tokio::io::{AsyncWriteExt, stdout};

/// A longer value sticks out, so that it doesn't pad every other row.
const MAX_WIDTH: usize = 60;

pub(crate) fn sink(schema: &Schema, zone: &Zone) -> BoxSink {
    BoxSink::new(Terminal { schema: schema.clone(), zone: zone.clone() })
}

struct Terminal {
    schema: Schema,
    zone: Zone,
}

/// The text of some rows' values, row after row.
#[derive(Default)]
struct Cells {
    text: String,
    /// For each cell, where it ends and how many characters it has.
    ends: Vec<(usize, usize)>,
}

impl Cells {
    /// Control characters are spelt out, so that data can't steer the terminal.
    fn push(&mut self, cell: &str) {
        let start = self.text.len();
        for c in cell.chars() {
            if c.is_control() { self.text.extend(c.escape_default()) } else { self.text.push(c) }
        }
        self.ends.push((self.text.len(), self.text[start..].chars().count()));
    }
}

#[async_trait]
impl Sink for Terminal {
    type Payload = Cells;

    fn properties(&self) -> SinkProperties {
        SinkProperties::default()
    }

    fn encode(&self, batch: &Batch) -> Result<Encoded<Cells>> {
        let (columns, mut cells, mut cell) = (batch.views()?, Cells::default(), Vec::new());
        for row in 0..batch.len() {
            for column in &columns {
                cell.clear();
                column.get(row).write_local(&self.zone, &mut cell);
                cells.push(&String::from_utf8_lossy(&cell));
            }
        }
        let size = cells.text.len() + size_of_val(&cells.ends[..]);
        Ok(Encoded { payload: cells, size, bad: Vec::new() })
    }

    async fn open(&self, _: SinkStart) -> Result<Box<dyn Writer<Cells>>> {
        let mut header = Cells::default();
        self.schema.iter().for_each(|field| header.push(&field.name));
        let widths = header.ends.iter().map(|(_, width)| *width).collect();
        Ok(Box::new(Grid { schema: self.schema.clone(), header: Some(header), widths }))
    }
}

struct Grid {
    schema: Schema,
    /// It waits for the first rows, which set the widths.
    header: Option<Cells>,
    widths: Vec<usize>,
}

impl Grid {
    fn rule(&self, out: &mut String) {
        self.widths
            .iter()
            .for_each(|width| out.extend(repeat_n('+', 1).chain(repeat_n('-', width + 2))));
        out.push_str("+\n");
    }

    fn rows(&self, cells: &Cells, out: &mut String) {
        let mut start = 0;
        for row in cells.ends.chunks(self.widths.len()) {
            for (((end, length), width), field) in
                row.iter().zip(&self.widths).zip(self.schema.iter())
            {
                let padding = width.saturating_sub(*length);
                let before = if field.data_type.is_numeric() { padding } else { 0 };
                out.push('|');
                out.extend(repeat_n(' ', before + 1));
                out.push_str(&cells.text[start..*end]);
                out.extend(repeat_n(' ', padding - before + 1));
                start = *end;
            }
            out.push_str("|\n");
        }
    }

    /// The header, if it's still due.
    fn start(&mut self) -> String {
        let mut out = String::new();
        if let Some(header) = self.header.take() {
            self.rule(&mut out);
            self.rows(&header, &mut out);
            self.rule(&mut out);
        }
        out
    }
}

async fn print(text: &str) -> Result<()> {
    let _claim = claim(StandardStream::Output);
    let mut out = stdout();
    let printed = async { out.write_all(text.as_bytes()).await.and(out.flush().await) };
    printed.await.context(|| "can't write to standard output")
}

#[async_trait]
impl Writer<Cells> for Grid {
    async fn write(&mut self, cells: Cells) -> Result<()> {
        if cells.ends.is_empty() {
            return Ok(());
        }
        for row in cells.ends.chunks(self.widths.len()) {
            for (width, (_, length)) in self.widths.iter_mut().zip(row) {
                *width = (*width).max(*length.min(&MAX_WIDTH));
            }
        }
        let mut out = self.start();
        self.rows(&cells, &mut out);
        print(&out).await
    }

    async fn prepare(&mut self, _: Commit) -> Result<State> {
        Ok(State::Null)
    }

    async fn commit(&mut self, commit: Commit) -> Result<()> {
        if !commit.last {
            return Ok(());
        }
        let mut out = self.start();
        if out.is_empty() {
            self.rule(&mut out);
        }
        print(&out).await
    }

    async fn close(&mut self) -> Result<()> {
        Ok(())
    }
}
