-- Prints the archive, and then the rows of the topic that the archive lacks.
CREATE TABLE events (
  user_id STRING,
  behavior STRING,
  ts TIMESTAMP(3),
  WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
) WITH (
  'connector' = 'hybrid',
  'source-identifiers' = 'history,live',

  'history.connector' = 'filesystem',
  'history.path' = 'history',
  'history.format' = 'csv',

  'live.connector' = 'kafka',
  'live.topic' = '${TOPIC}',
  'live.properties.bootstrap.servers' = '${KAFKA}',
  'live.format' = 'json',
  -- Without this line the job follows the topic until you stop it.
  'live.scan.bounded.mode' = 'latest-offset'
);

CREATE TABLE terminal (user_id STRING, behavior STRING, ts TIMESTAMP(3))
WITH ('connector' = 'stdio', 'format' = 'csv');

INSERT INTO terminal SELECT * FROM events;
