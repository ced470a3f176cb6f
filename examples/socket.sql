-- JSON lines from port 12345, CSV lines to port 12346.
CREATE TABLE user_log (
  user_id STRING, item_id STRING, behavior STRING, ts TIMESTAMP(3),
  WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
) WITH ('connector' = 'socket', 'hostname' = 'localhost', 'port' = '12345', 'format' = 'json');

CREATE TABLE socket_sink (
  user_id STRING, item_id STRING, behavior STRING, ts TIMESTAMP(3)
) WITH ('connector' = 'socket', 'hostname' = 'localhost', 'port' = '12346', 'format' = 'csv');

INSERT INTO socket_sink SELECT user_id, item_id, behavior, ts FROM user_log;
