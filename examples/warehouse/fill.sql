-- Writes 10,000 orders to the input topic, over five seconds.
CREATE TABLE made_up (id BIGINT, item STRING, quantity INT) WITH (
  'connector' = 'datagen',
  'rows-per-second' = '2000',
  'fields.id.kind' = 'sequence',
  'fields.id.start' = '1',
  'fields.id.end' = '10000',
  'fields.item.length' = '6',
  'fields.quantity.min' = '1',
  'fields.quantity.max' = '9'
);

CREATE TABLE orders (id BIGINT, item STRING, quantity INT) WITH (
  'connector' = 'kafka',
  'topic' = '${NAME}_raw',
  'properties.bootstrap.servers' = '${KAFKA}',
  'format' = 'json'
);

INSERT INTO orders SELECT * FROM made_up;
