"""The job with expressions, in each engine's words. `{}` stands for the input."""

from typing import Any

MORE_COLUMNS = "url STRING, payload STRING"
FROM_USER_LOG = """
SELECT *, '/shop/' || category_id || '/item/' || item_id || '?ref=' || behavior AS url,
  json_object(
    'quantity', item_id::INT % 9 + 1,
    'device', json_object('os', ['android', 'ios', 'linux'][user_id::INT % 3 + 1], 'app', true)
  )::STRING AS payload
FROM {}"""
REPORT = "user_id BIGINT, os STRING, quantity INT, item BIGINT, minute_of STRING"
FLINK = """
SELECT CAST(user_id AS BIGINT), JSON_VALUE(payload, '$.device.os'),
  CAST(JSON_VALUE(payload, '$.quantity') AS INT),
  CAST(REGEXP_EXTRACT(url, '/item/([0-9]+)', 1) AS BIGINT), DATE_FORMAT(ts, 'yyyy-MM-dd HH:mm')
FROM {} WHERE behavior <> 'fav'"""
DUCKDB = """
SELECT user_id::BIGINT, payload ->> '$.device.os', (payload ->> '$.quantity')::INT,
  regexp_extract(url, '/item/([0-9]+)', 1)::BIGINT, strftime(ts, '%Y-%m-%d %H:%M')
FROM {} WHERE behavior <> 'fav'"""
CLICKHOUSE = """
SELECT toInt64(user_id), JSONExtractString(payload, 'device', 'os'),
  JSONExtractInt(payload, 'quantity'), toInt64(extract(url, '/item/([0-9]+)')),
  formatDateTime(ts, '%Y-%m-%d %H:%i')
FROM {} WHERE behavior <> 'fav'"""


def in_polars(rows: Any) -> Any:
    import polars as pl

    return rows.filter(pl.col("behavior") != "fav").select(
        pl.col("user_id").cast(pl.Int64),
        pl.col("payload").str.json_path_match("$.device.os").alias("os"),
        pl.col("payload").str.json_path_match("$.quantity").cast(pl.Int32),
        pl.col("url").str.extract("/item/([0-9]+)").cast(pl.Int64),
        pl.col("ts").dt.strftime("%Y-%m-%d %H:%M"),
    )
