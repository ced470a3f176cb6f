//! The chunker gives the same records, places and cursors wherever the reads end.

use std::sync::Arc;

use connector_core::column::{BatchBuilder, Value};
use connector_core::format::{
    self, Chunker, Cursor, Decoder, Decoding, Format, Framing, Input, StreamFormat,
};
use connector_core::source::{Decoded, Span};
use connector_core::{FormatFactory, OptionSpec, Options, Result, Schema};

struct Lengths;

impl FormatFactory for Lengths {
    fn identifier(&self) -> &'static str {
        "lengths"
    }

    fn description(&self) -> &'static str {
        "The length of each line."
    }

    fn options(&self) -> Vec<OptionSpec> {
        Vec::new()
    }

    fn create_decoding(&self, _: &Schema, _: &Format) -> Result<Arc<dyn Decoding>> {
        Ok(format::plain(Lengths))
    }
}

impl Decoder for Lengths {
    fn decode(&self, input: Input<'_>) -> Result<Decoded> {
        let (mut rows, spans) =
            (BatchBuilder::new(&"n INT".parse()?, 0), Vec::from_iter(input.spans()));
        spans
            .iter()
            .try_for_each(|span| rows.push_row(&[Value::Int(span.range().len() as i64)]))?;
        Ok(Decoded::new(rows.finish()?, spans))
    }
}

fn stream(limit: usize) -> StreamFormat {
    let mut format = Format::standalone(&Lengths, Options::default()).unwrap();
    format.max_record_size = limit;
    format.stream(&"n INT".parse().unwrap(), Framing::Delimited(b'\n')).unwrap()
}

/// Each record as `place: bytes` or `place: bad`, and each cursor with the records before it.
#[derive(Default)]
struct Seen {
    records: Vec<String>,
    cursors: Vec<(Cursor, usize)>,
}

impl Seen {
    fn take(&mut self, chunker: &mut Chunker) {
        while let Some(chunk) = chunker.next_chunk().unwrap() {
            let records = chunk.records.clone();
            let decoded = chunk.decode().unwrap();
            let good = decoded.spans.iter().map(|span| (*span, true));
            let all: Vec<(Span, bool)> =
                good.chain(decoded.bad.iter().map(|bad| (bad.span, false))).collect();
            for (span, is_good) in all {
                let record = records.record(span);
                let text = String::from_utf8(record.bytes.unwrap().into()).unwrap();
                self.records.push(format!(
                    "{}: {}",
                    record.place,
                    if is_good { &text } else { "bad" }
                ));
            }
            self.cursors.push((chunker.cursor().clone(), self.records.len()));
        }
    }

    fn read(mut chunker: Chunker, mut bytes: &[u8], rng: &mut fastrand::Rng) -> Self {
        let (mut seen, most) = (Self::default(), 1 << rng.usize(..11));
        while !bytes.is_empty() {
            let read = bytes.split_off(..rng.usize(1..=most.min(bytes.len()))).unwrap();
            chunker.buffer().extend_from_slice(read);
            seen.take(&mut chunker);
        }
        chunker.end();
        seen.take(&mut chunker);
        seen
    }
}

#[test]
fn any_cut_and_any_resume_give_the_same_records() {
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let limit = rng.usize(3..30);
        let lines: Vec<_> =
            (0..rng.usize(1..40)).map(|_| "x".repeat(rng.usize(1..2 * limit))).collect();
        let text = format!(
            "{}{}{}",
            ["", "\u{feff}"][rng.usize(..2)],
            lines.join("\n"),
            ["", "\n"][rng.usize(..2)]
        );
        let expected: Vec<_> = (1..)
            .zip(&lines)
            .map(|(number, line)| {
                format!("in, line {number}: {}", if line.len() > limit { "bad" } else { line })
            })
            .collect();

        let seen = Seen::read(stream(limit).chunker("in"), text.as_bytes(), &mut rng);
        assert_eq!(seen.records, expected, "seed {seed}");

        let (cursor, before) = rng.choice(seen.cursors).unwrap();
        let rest = &text.as_bytes()[cursor.offset as usize..];
        let resumed = Seen::read(stream(limit).resume("in", cursor), rest, &mut rng);
        assert_eq!(resumed.records, expected[before..], "seed {seed}");
    }
}

#[test]
fn a_record_that_was_cut_off_is_bad() {
    let (mut chunker, mut seen) = (stream(100).chunker("peer"), Seen::default());
    chunker.buffer().extend_from_slice(b"whole\nhal");
    chunker.break_off("the connection was reset");
    seen.take(&mut chunker);
    assert_eq!(seen.records, ["peer, line 1: whole", "peer, line 2: bad"]);
}

#[test]
fn an_oversized_record_is_never_held_whole() {
    let mut chunker = stream(1000).chunker("in");
    for _ in 0..1000 {
        chunker.buffer().extend_from_slice(&[b'x'; 4096]);
        assert!(chunker.next_chunk().unwrap().is_none());
        assert!(chunker.buffer().len() <= 1000);
    }
}
