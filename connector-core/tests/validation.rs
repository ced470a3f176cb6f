//! Core checks a table's options, so that no factory can forget to.

use connector_core::column::{BatchBuilder, Value};
use connector_core::options::FORMAT;
use connector_core::source::{self, SourceProperties};
use connector_core::{
    Chunk, ConnectorFactory, DataType, Direction, Environment, FormatFactory, MetadataKey, Opt,
    OptionSpec, Registry, Result, Source, Start, Table,
};

struct Counter;

impl ConnectorFactory for Counter {
    fn identifier(&self) -> &'static str {
        "counter"
    }

    fn description(&self) -> &'static str {
        "One row."
    }

    fn direction(&self) -> Direction {
        Direction::Source
    }

    fn options(&self) -> Vec<OptionSpec> {
        vec![
            Opt::<u16>::new("port", "").required().spec(),
            Opt::<bool>::new("reconnect", "").spec(),
            Opt::<u32>::new("pin", "").secret().spec(),
            Opt::<String>::new("properties.*", "").spec(),
            OptionSpec::refused("compact", "nothing is stored"),
            FORMAT.spec(),
        ]
    }

    fn metadata(&self) -> Vec<MetadataKey> {
        vec![MetadataKey {
            key: "offset",
            data_type: DataType::BigInt,
            writable: false,
            description: "",
        }]
    }

    fn create_source(&self, table: &Table, _: &Environment) -> Result<Box<dyn Source>> {
        let mut rows = BatchBuilder::new(&table.schema, 2);
        rows.push_row(&[Value::Int(7)])?;
        rows.push_row(&[Value::Int(1 << 40)])?;
        let batch = rows.finish()?;
        Ok(source::from_fn(SourceProperties::default(), move |_| {
            let chunk = Chunk::ready(batch.clone(), "counter", 0);
            async { Ok(source::from_stream(futures::stream::iter([Ok(chunk)]))) }
        }))
    }
}

struct Chain;

impl ConnectorFactory for Chain {
    fn identifier(&self) -> &'static str {
        "chain"
    }

    fn description(&self) -> &'static str {
        "Children."
    }

    fn direction(&self) -> Direction {
        Direction::Source
    }

    fn options(&self) -> Vec<OptionSpec> {
        vec![Opt::children("children", "").spec()]
    }
}

struct Lines;

impl FormatFactory for Lines {
    fn identifier(&self) -> &'static str {
        "lines"
    }

    fn description(&self) -> &'static str {
        "Lines."
    }

    fn options(&self) -> Vec<OptionSpec> {
        vec![Opt::<bool>::new("trim-spaces", "").spec()]
    }
}

connector_core::register_connector!(Counter);
connector_core::register_connector!(Chain);
connector_core::register_format!(Lines);

fn table(options: &str) -> Table {
    let options = options.split(' ').map(|pair| pair.split_once('=').unwrap());
    Table::new("t", "n BIGINT".parse().unwrap(), connector_core::Options::from_iter(options))
}

fn problems(options: &str) -> Vec<String> {
    let error = Environment::linked().unwrap().create_source(&table(options)).err().unwrap();
    error.into_problems().into_iter().map(|problem| problem.message).collect()
}

#[test]
fn every_problem_is_reported_at_once() {
    assert_eq!(
        problems(
            "connector=counter format=lines lines.trim-space=1 reconect=true on-error=drop compact=1 trim-spaces=true"
        ),
        [
            "unknown option `lines.trim-space`; did you mean `lines.trim-spaces`?",
            "the option `port` is required",
            "`compact` isn't supported: nothing is stored",
            "`on-error` must be one of fail, reject, skip, not 'drop'",
            "unknown option `reconect`; did you mean `reconnect`?",
            "unknown option `trim-spaces`; did you mean `lines.trim-spaces`?",
        ]
    );
}

#[test]
fn an_unknown_name_lists_those_that_exist() {
    assert_eq!(
        problems("connector=conter"),
        ["unknown connector `conter`; did you mean `counter`? This program has: chain, counter"]
    );
    let [unknown] = &problems("connector=counter port=1 format=avro")[..] else { panic!() };
    assert!(
        unknown.contains("use that_crate as _;") && unknown.ends_with("has: lines"),
        "{unknown}"
    );
}

#[test]
fn the_problems_of_all_children_come_with_their_full_keys() {
    assert_eq!(
        problems("connector=chain children=a,b a.connector=counter a.format=lines a.port=x"),
        [
            "`a.port` must be a whole number from 0 to 65535, not 'x'",
            "the option `b.connector` is required"
        ]
    );
}

#[test]
fn a_connector_is_refused_in_a_direction_that_it_lacks() {
    let sink =
        Environment::linked().unwrap().create_sink(&table("connector=counter port=1 format=lines"));
    assert_eq!(
        sink.err().unwrap().to_string(),
        "table `t`: connector `counter` is only a source, so it can't be a sink"
    );
}

#[test]
fn two_crates_cannot_claim_one_name() {
    let clash = Registry::linked().unwrap().add_format(&Lines).unwrap_err();
    assert_eq!(
        clash.to_string(),
        "`validation` and `the program itself` both claim the format `lines`"
    );
}

#[test]
fn secrets_are_in_no_error_plan_or_debug_text() {
    let options = "connector=chain children=a a.connector=counter a.pin=hunter2 a.pasword=hunter2 \
        a.properties.sasl.password=hunter2 a.properties.url=db://ann:hunter2@host/x?key=hunter2";
    let masked = Environment::linked().unwrap().masked_options(&table(options));
    let shown = format!("{:?} {masked:?} {:?}", problems(options), table(options));
    assert!(shown.contains("db://******@host/x?******") && !shown.contains("hunter2"), "{shown}");
}

#[tokio::test]
async fn a_metadata_column_is_cast_to_its_declared_type() {
    let mut table = table("connector=counter port=1 format=lines");
    table.schema = table.schema.map(|_, field| {
        (field.metadata, field.data_type) = (Some("offset".into()), DataType::Int);
    });
    let source = Environment::linked().unwrap().create_source(&table).unwrap();
    let chunk = source.open(Start::Fresh).await.unwrap().next().await.unwrap().unwrap();
    let decoded = chunk.decode().unwrap();
    assert_eq!(decoded.batch.schema(), &table.schema);
    assert_eq!(decoded.batch.views().unwrap()[0].get(0).to_string(), "7");
    assert_eq!(
        decoded.bad[0].reason,
        "column `n`: can't cast '1099511627776' to INT: it's out of range"
    );
}
