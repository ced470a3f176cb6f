use connector_core::format::{Cursor, EncodedRows, Format, Framing};
use connector_core::source::{Decoded, Place};
use connector_core::{Chunk, Options, Result, Schema};
use format_json::JsonFormat;

pub struct Json {
    pub schema: Schema,
    pub format: Format,
}

/// What came of a stream: rows as JSON, and each bad record's line, bytes and reason.
#[derive(Debug, Default, PartialEq)]
pub struct Outcome {
    pub rows: Vec<String>,
    pub bad: Vec<(u64, String, String)>,
    pub dropped: u64,
    pub nulled: u64,
}

impl Json {
    pub fn new(schema: &str, given: &[(&str, &str)]) -> Self {
        let mut options = Options::default();
        given.iter().for_each(|(key, value)| options.set(*key, *value));
        let format = Format::standalone(&JsonFormat, options).unwrap();
        Self { schema: schema.parse().unwrap(), format }
    }

    pub fn write(&self, decoded: &Decoded) -> Vec<String> {
        assert_eq!(decoded.spans.len(), decoded.batch.len());
        let encoder = self.format.encoder(&self.schema).unwrap();
        let rows = EncodedRows::encode(&*encoder, &decoded.batch, None).unwrap();
        rows.ranges().map(|row| String::from_utf8(rows.bytes[row].to_vec()).unwrap()).collect()
    }

    /// Feeds `input` in reads of the sizes that `size` gives. After each chunk for which `restart`
    /// is true, it goes on from the saved position.
    pub fn stream(
        &self,
        input: &[u8],
        framing: Framing,
        mut size: impl FnMut() -> usize,
        mut restart: impl FnMut() -> bool,
    ) -> Result<Outcome> {
        let stream = self.format.stream(&self.schema, framing)?;
        let (mut outcome, mut cursor) = (Outcome::default(), Cursor::default());
        'run: loop {
            let mut rest = &input[cursor.offset as usize..];
            let mut chunker = stream.resume("input", cursor);
            while !chunker.has_ended() {
                let read;
                (read, rest) = rest.split_at(size().min(rest.len()));
                chunker.buffer().extend_from_slice(read);
                if read.is_empty() {
                    chunker.end();
                }
                while let Some(chunk) = chunker.next_chunk()? {
                    self.add(&chunk, &mut outcome)?;
                    if restart() {
                        cursor = chunker.cursor().clone();
                        continue 'run;
                    }
                }
            }
            return Ok(outcome);
        }
    }

    fn add(&self, chunk: &Chunk, outcome: &mut Outcome) -> Result<()> {
        let decoded = chunk.records.decode()?;
        outcome.rows.extend(self.write(&decoded));
        outcome.dropped += decoded.dropped;
        outcome.nulled += decoded.nulled;
        for bad in decoded.bad {
            let record = chunk.records.record(bad.span);
            let Place::Line(_, line) = record.place else { panic!("text has lines") };
            let bytes = String::from_utf8_lossy(&record.bytes.unwrap()).into_owned();
            outcome.bad.push((line, bytes, bad.reason));
        }
        Ok(())
    }

    pub fn file(&self, input: impl AsRef<[u8]>) -> Result<Outcome> {
        self.stream(input.as_ref(), Framing::Document, || usize::MAX, || false)
    }
}
