//! `library-files COLUMNS FROM TO`: a JSON file to a directory of CSV files.

use connector_core::{Error, Result, Schema, Table};
use runtime::{Job, Settings};
use {connector_filesystem as _, format_csv as _, format_json as _};

#[tokio::main]
async fn main() -> Result<()> {
    let [_, columns, from, to] = &Vec::from_iter(std::env::args())[..] else {
        return Err(Error::invalid("usage: library-files COLUMNS FROM TO"));
    };
    let schema: Schema = columns.parse()?;
    let files = |name: &str, path: &str, format: &str| {
        let options = [("connector", "filesystem"), ("path", path), ("format", format)];
        Table::new(name, schema.clone(), options)
    };
    let job = Job::copy(Settings::linked()?, files("in", from, "json"), files("out", to, "csv"))?;
    eprintln!("{}", job.run().await?);
    Ok(())
}
