//! Children that spell rows the same way share the work.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use connector_core::format::{EncodedRows, Encoder, Format};
use connector_core::{
    Batch, Environment, FormatFactory, Opt, OptionSpec, Options, Result, Schema, Table,
};
use {connector_basic as _, connector_fanout as _};

static ENCODINGS: AtomicUsize = AtomicUsize::new(0);

struct Counting;

connector_core::register_format!(Counting);

impl FormatFactory for Counting {
    fn identifier(&self) -> &'static str {
        "counting"
    }

    fn description(&self) -> &'static str {
        "Counts the batches that it encodes."
    }

    fn options(&self) -> Vec<OptionSpec> {
        vec![Opt::<String>::new("style", "Makes it another format.").spec()]
    }

    fn create_encoder(&self, _: &Schema, _: &Format) -> Result<Arc<dyn Encoder>> {
        Ok(Arc::new(Counting))
    }
}

impl Encoder for Counting {
    fn encode(&self, batch: &Batch, out: &mut EncodedRows) -> Result<()> {
        ENCODINGS.fetch_add(1, Relaxed);
        (0..batch.len()).for_each(|_| out.end_row());
        Ok(())
    }
}

#[test]
fn a_batch_is_encoded_once_for_each_distinct_format() -> Result<()> {
    let mut options = Options::from([
        ("connector", "fanout"),
        ("sink-identifiers", "a,b,c"),
        ("b.counting.style", "other"),
    ]);
    for id in ["a", "b", "c"] {
        options.set(format!("{id}.connector"), "stdio");
        options.set(format!("{id}.format"), "counting");
    }
    let table = Table::new("t", "id INT".parse()?, options);
    let sink = Environment::linked()?.create_sink(&table)?;
    for batches in 1..=2 {
        sink.encode(&Batch::from_rows(&table.schema, [(7,)])?)?;
        assert_eq!(ENCODINGS.load(Relaxed), 2 * batches);
    }
    Ok(())
}
