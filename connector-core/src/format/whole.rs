//! A format on its own, on bytes in memory.

use super::{EncodedRows, Format, Framing};
use crate::{Batch, Error, Result, Schema};

impl Format {
    /// The rows of a whole document, such as a file's content. The first bad record is an error.
    pub fn decode(&self, schema: &Schema, bytes: &[u8]) -> Result<Batch> {
        let mut chunker = self.stream(schema, Framing::Document)?.chunker("the input");
        chunker.buffer().extend_from_slice(bytes);
        chunker.end();
        let mut batches = Vec::new();
        while let Some(chunk) = chunker.next_chunk()? {
            let records = chunk.records.clone();
            let decoded = chunk.decode()?;
            if let Some(bad) = decoded.bad.iter().min_by_key(|bad| bad.span) {
                return Err(Error::data(&bad.reason).within(records.record(bad.span).place));
            }
            batches.push(decoded.batch.arrow().clone());
        }
        let all = arrow_select::concat::concat_batches(schema.arrow(), &batches)?;
        Batch::new(schema, all.columns().to_vec(), all.num_rows())
    }

    /// The rows of `batch`, a line each. The first row that can't be written is an error.
    pub fn encode(&self, batch: &Batch) -> Result<Vec<u8>> {
        let rows = EncodedRows::encode(&*self.encoder(batch.schema())?, batch, Some(b'\n'))?;
        match rows.bad().first() {
            Some(bad) => Err(Error::data(format!("row {}: {}", bad.row + 1, bad.reason))),
            None => Ok(rows.bytes),
        }
    }
}
