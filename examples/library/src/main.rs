//! `library-example COLUMNS FROM_PORT TO_PORT`: JSON lines from one local port, CSV to another.

use connector_core::{Error, Result, Schema, Table};
use runtime::{Job, Settings};
use {connector_socket as _, format_csv as _, format_json as _};

#[tokio::main]
async fn main() -> Result<()> {
    let [_, columns, from, to] = &Vec::from_iter(std::env::args())[..] else {
        return Err(Error::invalid("usage: library-example COLUMNS FROM_PORT TO_PORT"));
    };
    let schema: Schema = columns.parse()?;
    let socket = |name: &str, port: &str, format: &str| {
        let options = [
            ("connector", "socket"),
            ("hostname", "127.0.0.1"),
            ("port", port),
            ("format", format),
            ("reconnect", "false"),
        ];
        Table::new(name, schema.clone(), options)
    };
    let job = Job::copy(Settings::linked()?, socket("in", from, "json"), socket("out", to, "csv"))?;
    eprintln!("{}", job.run().await?);
    Ok(())
}
