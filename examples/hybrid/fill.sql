-- Writes events.jsonl to the topic.
CREATE TABLE events (user_id STRING, behavior STRING, ts TIMESTAMP(3))
WITH ('connector' = 'filesystem', 'path' = 'events.jsonl', 'format' = 'json');

CREATE TABLE topic (user_id STRING, behavior STRING, ts TIMESTAMP(3)) WITH (
  'connector' = 'kafka',
  'topic' = '${TOPIC}',
  'properties.bootstrap.servers' = '${KAFKA}',
  'format' = 'json'
);

INSERT INTO topic SELECT * FROM events;
