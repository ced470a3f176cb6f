-- Replays an archive on S3, goes on with the topic that it came from, and writes each row to S3 once.
SET 'execution.checkpointing.dir' = '${CHECKPOINTS}';

CREATE TABLE events (
  id BIGINT,
  behavior STRING,
  ts TIMESTAMP(3),
  WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
) WITH (
  'connector' = 'hybrid',
  'source-identifiers' = 'history,live',
  'on-error' = 'reject',

  'history.connector' = 'filesystem',
  'history.path' = '${HISTORY}',
  'history.format' = 'json',

  'live.connector' = 'kafka',
  'live.topic' = '${TOPIC}',
  'live.properties.bootstrap.servers' = '${KAFKA}',
  'live.format' = 'json'
);

CREATE TABLE lake (id BIGINT, behavior STRING, ts TIMESTAMP(3)) WITH (
  'connector' = 'filesystem',
  'path' = '${OUTPUT}',
  'format' = 'csv',
  -- Publishes at every commit.
  'auto-compaction' = 'true'
);

INSERT INTO lake SELECT * FROM events;
