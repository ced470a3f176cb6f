//! Sources that can't start.

use std::net::TcpListener;

use connector_core::{Environment, Options, Result, Start, Table};
use rdkafka::mocking::MockCluster;
use {connector_kafka as _, format_csv as _};

async fn open(servers: &str, options: &[(&str, &str)]) -> Result<()> {
    let base = [
        ("connector", "kafka"),
        ("format", "csv"),
        ("properties.bootstrap.servers", servers),
        ("scan.startup.mode", "earliest-offset"),
    ];
    let options: Options = base.iter().chain(options).copied().collect();
    let table = Table::new("log", "id INT".parse().unwrap(), options);
    Environment::linked()?.create_source(&table)?.open(Start::Fresh).await.map(drop)
}

#[tokio::test]
async fn a_broker_that_hangs_up_gets_a_hint_at_its_protocol() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let options = [("topic", "t"), ("properties.default.api.timeout.ms", "500")];
    let error = open(&address, &options).await.unwrap_err().to_string();
    assert!(error.contains("no broker answered") && error.contains("TLS or SASL"), "{error}");
}

#[tokio::test]
async fn only_an_unbounded_pattern_may_match_no_topic() {
    let cluster = MockCluster::new(1).unwrap();
    cluster.create_topic("clicks", 1, 1).unwrap();
    let servers = cluster.bootstrap_servers();
    let with = async |pattern, end| {
        open(&servers, &[("topic-pattern", pattern), ("scan.bounded.mode", end)]).await
    };
    with("click.*", "latest-offset").await.unwrap();
    with("click", "unbounded").await.unwrap();
    let error = with("click", "latest-offset").await.unwrap_err().to_string();
    assert!(error.contains("no topic matches"), "{error}");
}
