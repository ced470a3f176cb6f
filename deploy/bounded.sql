-- Turns an archive of JSON files into Parquet.
SET 'execution.checkpointing.dir' = '${CHECKPOINTS}';

CREATE TABLE events (id BIGINT, behavior STRING, ts TIMESTAMP(3))
WITH ('connector' = 'filesystem', 'path' = '${HISTORY}', 'format' = 'json', 'on-error' = 'reject');

CREATE TABLE lake (id BIGINT, behavior STRING, ts TIMESTAMP(3))
WITH ('connector' = 'filesystem', 'path' = '${OUTPUT}', 'format' = 'parquet');

INSERT INTO lake SELECT * FROM events;
