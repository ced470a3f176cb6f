//! The `socket` connector: delimited records over TCP, as a client or as a server.
//!
//! Link it with `use connector_socket as _;`, and name it with `'connector' = 'socket'`.
//! The feature `tls` adds TLS, through rustls.

mod endpoint;
mod options;
mod peer;
mod sink;
mod source;
#[cfg_attr(not(feature = "tls"), path = "no_tls.rs")]
mod tls;

use connector_core::format::Framing;
use connector_core::options::FORMAT;
use connector_core::{
    BoxSink, ConnectorFactory, Direction, Environment, OptionSpec, Result, Source, Table,
};

use options::Settings;

/// The factory of the `socket` connector.
#[derive(Debug, Clone, Copy)]
pub struct SocketFactory;

connector_core::register_connector!(SocketFactory);

impl ConnectorFactory for SocketFactory {
    fn identifier(&self) -> &'static str {
        "socket"
    }

    fn description(&self) -> &'static str {
        "Delimited records over TCP, as a client or as a server."
    }

    fn direction(&self) -> Direction {
        Direction::Both
    }

    fn options(&self) -> Vec<OptionSpec> {
        options::all()
    }

    fn create_source(&self, table: &Table, env: &Environment) -> Result<Box<dyn Source>> {
        let settings = Settings::of_source(&table.options)?;
        let framing = Framing::Delimited(settings.delimiter);
        let format = env.format(table, &FORMAT)?.stream(&table.schema, framing)?;
        Ok(Box::new(source::SocketSource { settings, format }))
    }

    fn create_sink(&self, table: &Table, env: &Environment) -> Result<BoxSink> {
        let settings = Settings::new(&table.options)?;
        let encoder = env.format(table, &FORMAT)?.encoder(&table.schema)?;
        Ok(BoxSink::new(sink::SocketSink { settings, encoder }))
    }
}
