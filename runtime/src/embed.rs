//! Jobs that have the host program at one end.

use std::sync::{Arc, Mutex, PoisonError};

use connector_core::options::{ON_ERROR, REJECTS_PATH};
use connector_core::sink::{self, Encoded};
use connector_core::source::{
    self, BadRecord, Decoded, Place, Record, Records, SourceProperties, Span,
};
use connector_core::{Batch, Chunk, Error, Options, Result, Schema, State, Table};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, Stream, StreamExt, TryStreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, oneshot};

use crate::{Input, Job, Output, Route, Settings, Summary};

/// What messages call the host.
const HOST: &str = "the program";
/// The most of a host's rows that go into one batch.
const ROWS_IN_BATCH: usize = 4096;

/// Reads `table` as a stream of batches, decoded on all cores and in input order.
///
/// A batch counts as delivered, and may be committed, once the next is asked for. The job runs
/// while the stream is polled, and dropping the stream ends it without a last commit.
pub fn read(settings: &Settings, table: Table) -> Result<BoxStream<'static, Result<Batch>>> {
    read_with(settings, table, |batch| Ok(Encoded::of_batch(batch)))
}

/// Reads `table` as values of `T`, as [`read`] does. A row that doesn't fit `T` is a bad record.
pub fn read_rows<T>(settings: &Settings, table: Table) -> Result<BoxStream<'static, Result<T>>>
where
    T: DeserializeOwned + Send + 'static,
{
    let batches = read_with(settings, table, |batch| {
        let (payload, bad) = batch.to_rows::<T>()?;
        Ok(Encoded { size: size_of_val(&*payload), payload, bad })
    })?;
    Ok(batches.map_ok(|rows| stream::iter(rows).map(Ok)).try_flatten().boxed())
}

fn read_with<P: Send + 'static>(
    settings: &Settings,
    table: Table,
    encode: fn(&Batch) -> Result<Encoded<P>>,
) -> Result<BoxStream<'static, Result<P>>> {
    let (sender, receiver) = mpsc::channel::<(P, oneshot::Sender<()>)>(1);
    let sink = sink::from_encode_and_write(encode, move |payload| {
        let sender = sender.clone();
        async move {
            let (receipt, taken) = oneshot::channel();
            let _ = sender.send((payload, receipt)).await;
            taken.await.map_err(|_| Error::failed("the program stopped reading"))
        }
    });
    let output = Output { table: Table::new(HOST, table.schema.clone(), Options::default()), sink };
    let input = Input { source: settings.environment().create_source(&table)?, table };
    let job = with_host(settings, input, output).run().boxed();

    let state = Some((job, receiver, None::<oneshot::Sender<()>>));
    let payloads = stream::unfold(state, |state| async move {
        let (mut job, mut receiver, receipt) = state?;
        receipt.map(|receipt| receipt.send(()));
        tokio::select! {
            ended = &mut job => Some((Err(ended.err()?), None)),
            Some((payload, receipt)) = receiver.recv() => {
                Some((Ok(payload), Some((job, receiver, Some(receipt)))))
            }
        }
    });
    Ok(payloads.boxed())
}

/// Writes `batches` to `table`, and commits when they end.
///
/// A row that the sink can't take is an error, unless the table sets `on-error`. The rows in hand
/// at an error go to the table's rejects file.
pub async fn write(
    settings: &Settings,
    table: Table,
    batches: impl Stream<Item = Result<Batch>> + Send + 'static,
) -> Result<Summary> {
    let mut rows = 0;
    let chunks = batches.map_ok(move |batch| ready(batch, &mut rows));
    write_chunks(settings, table, chunks).await
}

/// `rows` counts those before it.
fn ready(batch: Batch, rows: &mut u64) -> Chunk {
    let before = std::mem::replace(rows, *rows + batch.len() as u64);
    Chunk::ready(batch, HOST, before)
}

async fn write_chunks(
    settings: &Settings,
    table: Table,
    chunks: impl Stream<Item = Result<Chunk>> + Send + 'static,
) -> Result<Summary> {
    let reader = Arc::new(Mutex::new(Some(source::from_stream(chunks))));
    let source = source::from_fn(SourceProperties { bounded: true, ..<_>::default() }, move |_| {
        let reader = reader.lock().unwrap_or_else(PoisonError::into_inner).take();
        async { reader.ok_or_else(|| Error::failed("the program's rows can be read only once")) }
    });

    let mut options = Options::from([(ON_ERROR.key(), "fail")]);
    let own =
        table.options.iter().filter(|(key, _)| [ON_ERROR.key(), REJECTS_PATH.key()].contains(key));
    own.for_each(|(key, value)| options.set(key, value));
    let input = Input { table: Table::new(&table.name, table.schema.clone(), options), source };
    let output = Output { sink: settings.environment().create_sink(&table)?, table };
    with_host(settings, input, output).run().await
}

/// Writes `rows` to `table`, as [`write`](fn@write) does. See [`Batch::from_rows`] for how they map to columns.
pub async fn write_rows<T: Serialize + Send>(
    settings: &Settings,
    table: Table,
    rows: impl Stream<Item = T> + Send + 'static,
) -> Result<Summary> {
    let (schema, mut count) = (table.schema.clone(), 0);
    let chunks = rows.ready_chunks(ROWS_IN_BATCH).flat_map(move |rows| {
        let alone = |row: &T, count: &mut u64| match Batch::from_rows(&schema, [row]) {
            Ok(batch) => ready(batch, count),
            Err(error) => {
                *count += 1;
                let reason = error.to_string().replacen("row 1: ", "", 1);
                let bytes = serde_json::to_vec(row).ok().map(Into::into);
                let record =
                    Record { place: Place::Row(HOST.into(), *count), bytes, context: State::Null };
                Chunk::new(Unfit { schema: schema.clone(), reason, record })
            }
        };
        stream::iter(match Batch::from_rows(&schema, &rows) {
            Ok(batch) => vec![ready(batch, &mut count)],
            Err(_) => rows.iter().map(|row| alone(row, &mut count)).collect(),
        })
    });
    write_chunks(settings, table, chunks.map(Ok)).await
}

/// One of the host's rows that doesn't fit the table, as a bad record.
struct Unfit {
    schema: Schema,
    reason: String,
    record: Record,
}

impl Records for Unfit {
    fn size(&self) -> usize {
        self.record.bytes.as_ref().map_or(0, |bytes| bytes.len())
    }

    fn decode(&self) -> Result<Decoded> {
        let mut decoded = Decoded::numbered(Batch::empty(&self.schema));
        decoded.bad.push(BadRecord { span: Span::numbered(0), reason: self.reason.clone() });
        Ok(decoded)
    }

    fn record(&self, _: Span) -> Record {
        self.record.clone()
    }
}

/// A program's next call is new work, even if its checkpoints say that the last one finished.
fn with_host(settings: &Settings, input: Input, output: Output) -> Job {
    let mut job = between(settings, input, output);
    job.settings.takes_new_input = true;
    job
}

pub(crate) fn between(settings: &Settings, input: Input, output: Output) -> Job {
    let routes = vec![Route { input: 0, output: 0, transform: None, limit: None }];
    Job { settings: settings.clone(), inputs: vec![input], outputs: vec![output], routes }
}
