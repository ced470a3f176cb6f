use connector_core::{
    BoxSink, ConnectorFactory, Direction, Environment, OptionSpec, Result, Table, sink,
};

/// The factory of the `blackhole` sink, which discards every row.
#[derive(Debug, Clone, Copy)]
pub struct BlackholeFactory;

connector_core::register_connector!(BlackholeFactory);

impl ConnectorFactory for BlackholeFactory {
    fn identifier(&self) -> &'static str {
        "blackhole"
    }

    fn description(&self) -> &'static str {
        "Discards every row."
    }

    fn direction(&self) -> Direction {
        Direction::Sink
    }

    fn options(&self) -> Vec<OptionSpec> {
        Vec::new()
    }

    fn create_sink(&self, _: &Table, _: &Environment) -> Result<BoxSink> {
        Ok(sink::from_fn(|_| async { Ok(()) }))
    }
}
