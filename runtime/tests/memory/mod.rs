//! A source of numbers and a transactional sink, both in memory, with faults on request.

use std::sync::{Arc, Mutex};

use connector_core::arrow::array::cast::AsArray;
use connector_core::arrow::array::types::Int64Type;
use connector_core::column::{BatchBuilder, Value};
use connector_core::sink::{Commit, Encoded, Guarantee, SinkProperties, SinkStart};
use connector_core::source::{
    self, BadRecord, Decoded, Place, Progress, Record, Records, SourceProperties, Span, from_state,
};
use connector_core::{
    BadRow, Batch, BoxSink, Chunk, Error, Options, Position, Result, Schema, Sink, Start, State,
    Table, Writer, async_trait,
};
use futures::StreamExt;
use runtime::{Input, Output};

pub fn schema() -> Schema {
    "n BIGINT".parse().unwrap()
}

pub fn numbers(batch: &Batch) -> Vec<i64> {
    batch.columns()[0].as_primitive::<Int64Type>().values().to_vec()
}

/// The numbers below `count`, in chunks of random sizes.
#[derive(Clone)]
pub struct Numbers {
    pub count: i64,
    pub seed: u64,
    pub bad: fn(i64) -> bool,
    pub properties: SourceProperties,
    pub acknowledged: Arc<Mutex<i64>>,
}

impl Numbers {
    pub fn new(count: i64, replayable: bool) -> Self {
        let properties = SourceProperties { bounded: true, replayable, splittable: false };
        Self { count, seed: 1, bad: |_| false, properties, acknowledged: Arc::default() }
    }

    pub fn input(&self, options: impl Into<Options>) -> Input {
        let this = self.clone();
        let source = source::from_fn(self.properties, move |start| {
            let this = this.clone();
            async move {
                let from = if let Start::Saved(state) = start { from_state(&state)? } else { 0 };
                let then_silence =
                    futures::stream::pending().take(usize::from(!this.properties.bounded));
                Ok(source::from_stream(
                    futures::stream::iter(this.chunks(from)).chain(then_silence),
                ))
            }
        });
        Input { table: Table::new("numbers", schema(), options), source }
    }

    fn chunks(self, mut from: i64) -> impl Iterator<Item = Result<Chunk>> {
        let mut rng = fastrand::Rng::with_seed(self.seed);
        std::iter::from_fn(move || {
            let range = from..self.count.min(from + rng.i64(1..40));
            from = range.end;
            let position = Position::new(After(range.end, self.acknowledged.clone()));
            (!range.is_empty()).then(|| Ok(Chunk::new(Piece(range, self.bad)).at(position)))
        })
    }
}

struct After(i64, Arc<Mutex<i64>>);

#[async_trait]
impl Progress for After {
    fn save(&self) -> Result<State> {
        Ok(self.0.into())
    }

    async fn committed(&self) -> Result<()> {
        *self.1.lock().unwrap() = self.0;
        Ok(())
    }
}

struct Piece(std::ops::Range<i64>, fn(i64) -> bool);

impl Records for Piece {
    fn size(&self) -> usize {
        100
    }

    fn decode(&self) -> Result<Decoded> {
        // Uneven work makes chunks finish out of order.
        std::thread::sleep(std::time::Duration::from_micros(self.0.start as u64 % 7 * 50));
        let (mut rows, mut spans, mut bad) =
            (BatchBuilder::new(&schema(), 0), Vec::new(), Vec::new());
        for (index, number) in self.0.clone().enumerate() {
            if self.1(number) {
                bad.push(BadRecord { span: Span::numbered(index), reason: "it's bad".into() });
            } else {
                rows.push_row(&[Value::Int(number)])?;
                spans.push(Span::numbered(index));
            }
        }
        let mut decoded = Decoded::new(rows.finish()?, spans);
        decoded.bad = bad;
        Ok(decoded)
    }

    fn record(&self, span: Span) -> Record {
        let number = self.0.start + i64::from(span.start);
        let place = Place::Row("numbers".into(), number as u64);
        Record { place, bytes: Some(number.to_string().into()), context: State::Null }
    }
}

#[derive(Default)]
pub struct Shelf {
    pub published: Vec<i64>,
    /// The number of the last commit that was published.
    committed: u64,
    /// The call to the writer, counted from 1, that fails.
    pub fail_at_call: usize,
    pub stall: bool,
    pub commit_often: bool,
}

/// A sink that publishes only at a commit. It can't take the numbers for which `.1` is true.
#[derive(Clone)]
pub struct Store(pub Arc<Mutex<Shelf>>, pub fn(i64) -> bool);

impl Store {
    pub fn new() -> Self {
        Self(Arc::default(), |_| false)
    }

    pub fn output(&self, name: &str) -> Output {
        Output {
            table: Table::new(name, schema(), Options::default()),
            sink: BoxSink::new(self.clone()),
        }
    }

    pub fn published(&self) -> Vec<i64> {
        self.0.lock().unwrap().published.clone()
    }

    fn publish(&self, number: u64, rows: Vec<i64>) {
        let mut shelf = self.0.lock().unwrap();
        if shelf.committed < number {
            shelf.committed = number;
            shelf.published.extend(rows);
        }
    }

    fn call(&self) -> Result<()> {
        let mut shelf = self.0.lock().unwrap();
        let fails = shelf.fail_at_call == 1;
        shelf.fail_at_call = shelf.fail_at_call.saturating_sub(1);
        if fails { Err(Error::unavailable("out of order")) } else { Ok(()) }
    }
}

#[async_trait]
impl Sink for Store {
    type Payload = Vec<i64>;

    fn properties(&self) -> SinkProperties {
        SinkProperties { guarantee: Guarantee::ExactlyOnce, wants_watermark: false }
    }

    fn encode(&self, batch: &Batch) -> Result<Encoded<Vec<i64>>> {
        let (bad, good): (Vec<_>, Vec<_>) =
            numbers(batch).into_iter().enumerate().partition(|(_, n)| self.1(*n));
        let bad = bad.into_iter().map(|(row, _)| BadRow { row, reason: "it doesn't fit".into() });
        Ok(Encoded {
            payload: good.into_iter().map(|(_, n)| n).collect(),
            size: 0,
            bad: bad.collect(),
        })
    }

    async fn open(&self, start: SinkStart) -> Result<Box<dyn Writer<Vec<i64>>>> {
        if let Some((number, state)) = start.restored {
            self.publish(number, from_state(&state)?);
        }
        Ok(Box::new(Transaction { store: self.clone(), rows: Vec::new() }))
    }
}

struct Transaction {
    store: Store,
    rows: Vec<i64>,
}

#[async_trait]
impl Writer<Vec<i64>> for Transaction {
    async fn write(&mut self, rows: Vec<i64>) -> Result<()> {
        if self.store.0.lock().unwrap().stall {
            std::future::pending::<()>().await;
        }
        self.store.call().map(|()| self.rows.extend(rows))
    }

    fn wants_commit(&self) -> bool {
        self.store.0.lock().unwrap().commit_often && self.rows.len() > 50
    }

    async fn prepare(&mut self, _: Commit) -> Result<State> {
        self.store.call().map(|()| self.rows.clone().into())
    }

    async fn commit(&mut self, commit: Commit) -> Result<()> {
        self.store
            .call()
            .map(|()| self.store.publish(commit.number, std::mem::take(&mut self.rows)))
    }

    async fn salvage(&mut self) -> Result<()> {
        self.store.0.lock().unwrap().published.append(&mut self.rows);
        Ok(())
    }

    async fn close(&mut self) -> Result<()> {
        Ok(())
    }
}
