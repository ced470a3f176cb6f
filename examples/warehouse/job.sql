-- One layer of a warehouse: orders from Kafka go on to Kafka, and are kept in HBase and PostgreSQL.
SET 'execution.checkpointing.dir' = '${CHECKPOINTS}';
SET 'execution.checkpointing.interval' = '1 s';

CREATE TABLE orders (id BIGINT, item STRING, quantity INT) WITH (
  'connector' = 'kafka',
  'topic' = '${NAME}_raw',
  'properties.bootstrap.servers' = '${KAFKA}',
  'scan.startup.mode' = 'earliest-offset',
  'format' = 'json'
);

CREATE TABLE warehouse (id STRING, item STRING, quantity INT, PRIMARY KEY (id) NOT ENFORCED) WITH (
  'connector' = 'fanout',
  'sink-identifiers' = 'stream,lookup,reports',

  'stream.connector' = 'kafka',
  'stream.topic' = '${NAME}',
  'stream.properties.bootstrap.servers' = '${KAFKA}',
  'stream.format' = 'json',
  'stream.sink.delivery-guarantee' = 'exactly-once',
  'stream.sink.transactional-id-prefix' = '${NAME}',

  'lookup.connector' = 'hbase',
  'lookup.thrift.address' = '${HBASE}',
  'lookup.table-name' = '${NAME}',
  'lookup.column-family' = 'd',

  'reports.connector' = 'jdbc',
  'reports.url' = 'jdbc:postgresql://${POSTGRES}/tests',
  'reports.table-name' = '${NAME}',
  'reports.username' = '${PGUSER}',
  'reports.password' = '${PGPASSWORD}'
);

INSERT INTO warehouse SELECT CONCAT('order-', CAST(id AS STRING)), UPPER(item), quantity FROM orders;
