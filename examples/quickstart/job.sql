-- Three orders from a CSV file, then five from a generated live stream, as one table.
CREATE TABLE orders (
  order_id BIGINT,
  item     STRING,
  quantity INT,
  placed   TIMESTAMP(3)
) WITH (
  'connector' = 'hybrid',
  'source-identifiers' = 'history,live',

  'history.connector' = 'filesystem',
  'history.path' = 'examples/quickstart/history.csv',
  'history.format' = 'csv',

  'live.connector' = 'datagen',
  'live.rows-per-second' = '4',
  'live.fields.order_id.kind' = 'sequence',
  'live.fields.order_id.start' = '4',
  'live.fields.order_id.end' = '8',
  'live.fields.item.length' = '6',
  'live.fields.quantity.min' = '1',
  'live.fields.quantity.max' = '9'
);

CREATE TABLE terminal WITH ('connector' = 'stdio', 'format' = 'json') LIKE orders (EXCLUDING OPTIONS);

INSERT INTO terminal SELECT * FROM orders;
