//! Wherever the reads of a stream end, it gives the same records, and no byte goes missing. Its
//! rows read back as they're written.
//!
//! An input is four bytes that choose the format, the table, the size limit and the reads, and then
//! the stream.
#![no_main]

use std::sync::{Arc, Mutex};

use connector_core::format::{
    BYTE_ORDER_MARK, Chunker, Cursor, Decoder, Decoding, EncodedRows, Format, Framer, Framing,
    Head, Input, Opening, StreamFormat,
};
use connector_core::source::Span;
use connector_core::{Batch, Chunk, FormatFactory, OptionSpec, Options, Result, Schema, State};
use format_csv::CsvFormat as Csv;
use format_json::JsonFormat as Json;
use format_raw::RawFormat as Raw;
use serde_json::value::RawValue;

/// A format, its options, and the bytes that may lie between its records. `None`: any, as it has
/// comments.
type Setup =
    (&'static dyn FormatFactory, &'static [(&'static str, &'static str)], Option<&'static str>);

const JSON_FILLER: Option<&str> = Some(" \t\r\n\x0c[],\u{feff}");
const CSV_FILLER: Option<&str> = Some(" \t\r\n,;|\"");
const SETUPS: [Setup; 12] = [
    (&Json, &[], JSON_FILLER),
    (&Json, &[("ignore-parse-errors", "true")], JSON_FILLER),
    (&Json, &[("fail-on-missing-field", "true")], JSON_FILLER),
    (&Raw, &[], Some("\r\n")),
    (&Csv, &[], CSV_FILLER),
    (&Csv, &[("ignore-first-line", "false")], CSV_FILLER),
    (&Csv, &[("ignore-first-line", "true"), ("trim-spaces", "true")], CSV_FILLER),
    (&Csv, &[("escape-character", "\\"), ("null-literal", "n/a")], CSV_FILLER),
    (&Csv, &[("ignore-parse-errors", "true"), ("field-delimiter", ";")], CSV_FILLER),
    (&Csv, &[("allow-comments", "true"), ("ignore-trailing-unmappable", "true")], None),
    (&Csv, &[("disable-quote-character", "true"), ("charset", "GBK")], CSV_FILLER),
    (&Csv, &[("charset", "UTF-16")], Some(" \t\r\n,;|\"\0")),
];
const SCHEMAS: [&str; 6] = [
    "a INT, b STRING",
    "a STRING",
    "a STRING, b STRING, c STRING",
    "a DECIMAL(9, 2), b TIMESTAMP(3), c ARRAY<INT>, d ROW<e DOUBLE, f BYTES>",
    "a BIGINT, b DOUBLE, c FLOAT, d BOOLEAN, e DATE, f TIMESTAMP_LTZ(9), g TIME(3), h TINYINT",
    "a MAP<STRING, DECIMAL(38, 9)>, b ARRAY<ROW<e STRING, f ARRAY<DOUBLE>>>",
];
const FRAMINGS: [Framing; 4] =
    [Framing::Document, Framing::Delimited(b'\n'), Framing::Document, Framing::Delimited(0)];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&[setup, table, limit, reads], bytes)) = data.split_first_chunk() else { return };
    let (factory, options, filler) = SETUPS[usize::from(setup) % SETUPS.len()];
    let schema: Schema = SCHEMAS[usize::from(table) % 6].parse().unwrap();
    let framing = FRAMINGS[usize::from(table) / 6 % 4];
    let mut format = Format::standalone(factory, Options::from_iter(options.to_vec())).unwrap();
    if limit < b'0' {
        format.max_record_size = usize::from(limit) + 4;
    }
    let Ok(decoding) = factory.create_decoding(&schema, &format) else { return };
    *WATCHED.lock().unwrap() = Some(decoding);
    format.factory = &Watcher;
    let stream =
        Stream { format: format.stream(&schema, framing).unwrap(), framing, bytes, filler };
    let mut rng = fastrand::Rng::with_seed(reads.into());
    // Short reads among long ones: a stream's start is sniffed again after each, which is slow.
    let sizes = [1, 1, 2, 3, 17, bytes.len() / 4 + 1, bytes.len() / 2 + 1];

    let whole = stream.read(Cursor::default(), || usize::MAX);
    let split = stream.read(Cursor::default(), || rng.choice(sizes).unwrap());
    whole.batches.iter().filter(|batch| !batch.is_empty()).for_each(reads_back);
    if factory.identifier() == "json" {
        whole.good.iter().for_each(|record| assert_json(record));
    }
    // A line that fits as data is a title only if a header has already arrived.
    let may_see_titles = factory.identifier() == "csv" && framing == Framing::Document;
    if !may_see_titles || whole.opening == split.opening {
        assert_eq!(whole.opening, split.opening);
        assert_eq!(whole.records, split.records);
        assert_eq!(whole.ignored, split.ignored);
    }
    if let Some((cursor, before)) = rng.choice(&split.cursors) {
        let resumed = stream.read(cursor.clone(), || usize::MAX);
        assert_eq!(resumed.records, split.records[*before..], "resumed at {cursor:?}");
    }
});

/// Another parser agrees that `bytes` are JSON.
fn assert_json(bytes: &[u8]) {
    let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes).trim_ascii();
    for value in serde_json::Deserializer::from_slice(bytes).into_iter::<&RawValue>() {
        assert!(value.is_ok(), "`{}` isn't JSON", bytes.escape_ascii());
    }
}

fn reads_back(batch: &Batch) {
    // CSV spells NULL and nothing alike in nested columns, and a lone NULL as a blank line.
    let schema = batch.schema();
    let suits_csv = schema.len() > 1 && !schema.iter().any(|field| field.data_type.is_nested());
    for (factory, is_exact) in [(&Json as &dyn FormatFactory, true), (&Csv, suits_csv)] {
        let format = Format::standalone(factory, Options::default()).unwrap();
        let Ok(encoder) = format.encoder(schema) else { continue };
        let written = EncodedRows::encode(&*encoder, batch, None).unwrap();
        if is_exact {
            let spans = Vec::from_iter(written.ranges().map(Span::new));
            let read =
                format.decoder(schema).unwrap().decode(Input::messages(&written.bytes, &spans));
            let again = EncodedRows::encode(&*encoder, &read.unwrap().batch, None).unwrap();
            assert_eq!(
                str::from_utf8(&again.bytes).unwrap(),
                str::from_utf8(&written.bytes).unwrap()
            );
        }
    }
}

struct Stream<'a> {
    format: StreamFormat,
    framing: Framing,
    bytes: &'a [u8],
    filler: Option<&'a str>,
}

#[derive(Default)]
struct Seen {
    opening: Option<Opening>,
    /// Each record's place and bytes, with its values or `bad`.
    records: Vec<String>,
    batches: Vec<Batch>,
    /// The bytes of each record that gave a row.
    good: Vec<Vec<u8>>,
    /// The records that were dropped, and the values that were made NULL.
    ignored: (u64, u64),
    /// Each cursor, with the number of records before it.
    cursors: Vec<(Cursor, usize)>,
}

impl Stream<'_> {
    fn read(&self, from: Cursor, mut read_size: impl FnMut() -> usize) -> Seen {
        let mut offset = from.offset as usize;
        let (mut rest, mut seen) = (&self.bytes[offset..], Seen::default());
        let mut chunker = self.format.resume("in", from);
        while !chunker.has_ended() {
            match rest.split_off(..read_size().min(rest.len())).unwrap() {
                [] => chunker.end(),
                read => chunker.buffer().extend_from_slice(read),
            }
            if self.take(&mut chunker, &mut offset, &mut seen).is_err() {
                seen.records.push("the stream is refused".into());
                return seen;
            }
        }
        assert_eq!(offset, self.bytes.len(), "the end of the stream is in no chunk");
        seen
    }

    /// Takes the chunks that are ready. The first must start at `offset`.
    fn take(&self, chunker: &mut Chunker, offset: &mut usize, seen: &mut Seen) -> Result<()> {
        loop {
            let chunk = chunker.next_chunk();
            if let Some(opening) = OPENING.lock().unwrap().take() {
                *offset = opening.skip;
                seen.opening = Some(opening);
            }
            let Some(chunk) = chunk? else { return Ok(()) };
            let cursor = chunker.cursor();
            let passed = &self.bytes[std::mem::replace(offset, cursor.offset as usize)..*offset];
            self.decode(chunk, passed, seen);
            seen.cursors.push((cursor.clone(), seen.records.len()));
        }
    }

    fn decode(&self, chunk: Chunk, passed: &[u8], seen: &mut Seen) {
        let records = chunk.records.clone();
        let held = records.whole().unwrap().bytes.unwrap();
        let is_partial = records.is_partial(Span::new(0..held.len()));
        assert!(held == passed || is_partial && passed.starts_with(&held));

        let decoded = chunk.decode().unwrap();
        assert_eq!(decoded.spans.len(), decoded.batch.len());
        assert!(decoded.spans.is_sorted());
        let columns = decoded.batch.views().unwrap();
        let values = |row| Vec::from_iter(columns.iter().map(|column| column.get(row).to_string()));
        let good = decoded.spans.iter().enumerate().map(|(row, span)| (*span, Some(values(row))));
        let mut all = Vec::from_iter(good.chain(decoded.bad.iter().map(|bad| (bad.span, None))));
        all.sort_by_key(|(span, _)| *span);

        let mut outside = held.to_vec();
        for (span, values) in all {
            outside[span.range()].fill(self.framing.delimiter());
            let record = records.record(span);
            let bytes = record.bytes.unwrap();
            seen.good.extend(values.is_some().then(|| bytes.to_vec()));
            let values = values.map_or("bad".into(), |values| format!("{values:?}"));
            seen.records.push(format!("{}: {} is {values}", record.place, bytes.escape_ascii()));
        }
        seen.batches.push(decoded.batch.clone());
        seen.ignored = (seen.ignored.0 + decoded.dropped, seen.ignored.1 + decoded.nulled);
        if let Some(filler) = self.filler.filter(|_| decoded.dropped == 0) {
            outside.retain(|it| *it != self.framing.delimiter() && !filler.as_bytes().contains(it));
            assert!(outside.is_empty(), "`{}` is in no record", outside.escape_ascii());
        }
    }
}

static WATCHED: Mutex<Option<Arc<dyn Decoding>>> = Mutex::new(None);
static OPENING: Mutex<Option<Opening>> = Mutex::new(None);

/// Stands in for [`WATCHED`] and notes its [`OPENING`], which a chunker doesn't show.
struct Watcher;
struct Watching(Arc<dyn Decoding>);

impl FormatFactory for Watcher {
    fn identifier(&self) -> &'static str {
        "watcher"
    }

    fn description(&self) -> &'static str {
        "Another format, watched."
    }

    fn options(&self) -> Vec<OptionSpec> {
        Vec::new()
    }

    fn create_decoding(&self, _: &Schema, _: &Format) -> Result<Arc<dyn Decoding>> {
        Ok(Arc::new(Watching(WATCHED.lock().unwrap().take().unwrap())))
    }
}

impl Decoding for Watching {
    fn sniff(&self, head: Head<'_>) -> Result<Option<Opening>> {
        self.0.sniff(head).inspect(|opening| OPENING.lock().unwrap().clone_from(opening))
    }

    fn framer(&self, dialect: &State) -> Result<Option<Box<dyn Framer>>> {
        self.0.framer(dialect)
    }

    fn decoder(&self, dialect: &State) -> Result<Arc<dyn Decoder>> {
        self.0.decoder(dialect)
    }
}
