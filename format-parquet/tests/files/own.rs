//! Files that this crate wrote.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use connector_core::column::{BatchBuilder, Value};
use connector_core::format::InputFile;
use connector_core::text::Locale;
use connector_core::{Batch, Result, Schema, async_trait};
use parquet::basic::{CompressionCodec, Type as Physical};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use super::foreign::{EVERY_TYPE, FLINK_INT96, FLINK_ROW};
use super::{chunks, format, lines, read, write};

const NUMBERED: &str = "id BIGINT, text STRING";

fn metadata(file: &Bytes) -> ParquetMetaData {
    ParquetMetaDataReader::new().parse_and_finish(file).unwrap()
}

fn numbered(ids: Range<i64>) -> Batch {
    let mut batch = BatchBuilder::new(&NUMBERED.parse().unwrap(), 0);
    for id in ids {
        batch.push_row(&[Value::Int(id), Value::Text(&format!("{id:0100}"))]).unwrap();
    }
    batch.finish().unwrap()
}

#[tokio::test]
async fn every_type_reads_back_under_every_option() {
    let schema: Schema = EVERY_TYPE.parse().unwrap();
    let mut flink =
        chunks(Arc::new(Bytes::from(FLINK_INT96)), &schema, "zone=Asia/Tokyo", 0).await.unwrap();
    let row = flink.remove(0).0.decode().unwrap().batch;
    let mut nulls = BatchBuilder::new(&schema, 1);
    nulls.push_row(&vec![Value::Null; schema.len()]).unwrap();
    let batches = [row, nulls.finish().unwrap()];
    let cases = [
        ("", CompressionCodec::SNAPPY),
        (
            "compression=ZSTD zone=America/New_York bloom.filter.enabled=true",
            CompressionCodec::ZSTD,
        ),
        ("compression=gzip write.int64.timestamp=true zone=Asia/Tokyo", CompressionCodec::GZIP),
        (
            "compression=lz4_raw writer.version=v2 enable.dictionary=false",
            CompressionCodec::LZ4_RAW,
        ),
        (
            "compression=uncompressed page.size=1 dictionary.page.size=1",
            CompressionCodec::UNCOMPRESSED,
        ),
    ];
    for (options, codec) in cases {
        let (file, _) = write(&batches, options).await;
        let column = metadata(&file).row_group(0).column(schema.index_of("ts").unwrap()).clone();
        let stored = if options.contains("int64") { Physical::INT64 } else { Physical::INT96 };
        assert_eq!((column.column_type(), column.compression_codec()), (stored, codec));
        let rows = read(file, EVERY_TYPE, options).await.unwrap();
        assert_eq!(rows, [FLINK_ROW, &["NULL"; 19].join("|")], "{options}");
    }
}

#[tokio::test]
async fn rows_that_parquet_cannot_hold_are_bad_records() {
    let schema = "m MAP<INT, INT>, ts TIMESTAMP(3)";
    let mut batch = BatchBuilder::new(&schema.parse().unwrap(), 0);
    let rows =
        [(Value::Null, "2024-01-01"), (Value::Int(1), "2024-03-31"), (Value::Int(2), "9999-01-01")];
    for (key, date) in rows {
        let entries = &mut batch.columns[0].children()[0];
        entries.children().iter_mut().for_each(|part| part.push(key).unwrap());
        entries.end_nested().unwrap();
        batch.columns[0].end_nested().unwrap();
        batch.columns[1].push_text(&format!("{date} 02:30:00"), &Locale::default()).unwrap();
        batch.end_row();
    }
    let batch = [batch.finish().unwrap()];
    let cases = [
        (
            "zone=Europe/Oslo",
            "1: column `ts`: the clocks of Europe/Oslo skip",
            "{2=2}|9999-01-01 02:30:00",
        ),
        (
            "write.int64.timestamp=true timestamp.time.unit=nanos",
            "2: column `ts`",
            "{1=1}|2024-03-31 02:30:00",
        ),
    ];
    for (options, reason, kept) in cases {
        let (file, bad) = write(&batch, options).await;
        assert!(
            bad.len() == 2 && bad[0].ends_with("NULL key") && bad[1].starts_with(reason),
            "{bad:?}"
        );
        assert_eq!(read(file, schema, options).await.unwrap(), [kept]);
    }
}

#[tokio::test]
async fn only_columns_whose_values_repeat_get_a_dictionary() {
    type Pattern = fn(i64) -> Option<i64>;
    let patterns: [(Pattern, bool); 7] = [
        (Some, false),
        (|_| Some(fastrand::i64(0..1_000_000)), false),
        (|_| Some(fastrand::i64(0..2000)), true),
        (|row| Some(row / 10), true),
        (|row| Some(row % 1000), true),
        (|row| (row % 7 == 0).then_some(row), false),
        (|_| (fastrand::u8(..20) == 0).then(|| fastrand::i64(0..100)), true),
    ];
    fastrand::seed(1);
    let schema = "r ROW<text STRING, flag BOOLEAN>, number BIGINT";
    for (case, (pattern, repeats)) in patterns.into_iter().enumerate() {
        let batches = [0..15_000, 15_000..40_000].map(|rows| {
            let mut batch = BatchBuilder::new(&schema.parse().unwrap(), 0);
            for value in rows.map(pattern) {
                let text = value.map(|value| value.to_string());
                let fields = batch.columns[0].children();
                fields[0].push(text.as_deref().map_or(Value::Null, Value::Text)).unwrap();
                fields[1].push(Value::Boolean(true)).unwrap();
                batch.columns[0].end_nested().unwrap();
                batch.columns[1].push(value.map_or(Value::Null, Value::Int)).unwrap();
                batch.end_row();
            }
            batch.finish().unwrap()
        });
        let (file, _) = write(&batches, "").await;
        let group = metadata(&file).row_group(0).clone();
        let found = group.columns().iter().map(|leaf| leaf.dictionary_page_offset().is_some());
        assert_eq!(Vec::from_iter(found), [repeats, false, repeats], "case {case}");
        let written = Vec::from_iter(batches.iter().flat_map(lines));
        assert_eq!(read(file, schema, "").await.unwrap(), written, "case {case}");
    }
}

#[test]
fn an_interval_column_is_refused() {
    let schema = [connector_core::Field::new("a", connector_core::DataType::IntervalDayTime)];
    let error = format("").file_encoder(&schema.into_iter().collect()).err().unwrap();
    assert!(error.to_string().contains("column `a`: Parquet can't hold INTERVAL"));
}

#[tokio::test]
async fn a_read_resumes_at_any_row_and_decodes_in_any_order() {
    let small = (0..200).map(|id| numbered(id..id + 1));
    let batches: Vec<_> = small.chain([200..9000, 9000..20_000].map(numbered)).collect();
    let (file, _) = write(&batches, "block.size=1mb").await;
    assert_eq!(metadata(&file).num_row_groups(), 2);
    for place in [0, 1, 8999, 9000, 12_345, 20_000] {
        let chunks = chunks(Arc::new(file.clone()), batches[0].schema(), "", place).await.unwrap();
        let mut end = 20_000;
        for (chunk, after) in chunks.into_iter().rev() {
            assert!(chunk.records.size() <= connector_core::Chunk::TARGET_SIZE);
            let batch = chunk.decode().unwrap().batch;
            assert_eq!(after as i64, end);
            assert_eq!(batch, numbered(end - batch.len() as i64..end));
            end -= batch.len() as i64;
        }
        assert_eq!(end, place as i64);
    }
}

struct Counted(Bytes, AtomicU64);

#[async_trait]
impl InputFile for Counted {
    fn name(&self) -> &str {
        "counted"
    }

    fn size(&self) -> u64 {
        self.0.size()
    }

    async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        self.1.fetch_add(range.end - range.start, Relaxed);
        self.0.read(range).await
    }
}

#[tokio::test]
async fn an_unused_column_is_not_fetched() {
    let (file, _) = write(&[numbered(0..10_000)], "compression=uncompressed").await;
    let file = Arc::new(Counted(file, AtomicU64::new(0)));
    let schema = NUMBERED.parse::<Schema>().unwrap().map(|index, field| field.unused = index == 1);
    let (first, _) = chunks(file.clone(), &schema, "", 0).await.unwrap().remove(0);
    assert_eq!(lines(&first.decode().unwrap().batch)[7], "7|NULL");
    assert!(file.1.load(Relaxed) < file.size() / 5);
}

#[tokio::test]
async fn a_file_of_no_rows_is_valid() {
    let (file, _) = write(&[numbered(0..0)], "").await;
    assert_eq!(read(file, NUMBERED, "").await.unwrap(), [""; 0]);
}
