//! Whatever a checkpoint holds, a job resumes from it or fails with an error.
//!
//! An input is a checkpoint's JSON, which gets a valid header and checksum here. A real job then
//! runs from it, so the states of its sources, hand-off, watermark and sink are read too.
#![no_main]

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, UNIX_EPOCH};

use connector_core::store::{Store, StoreFactory};
use connector_core::{OptionSpec, Options, Result, async_trait};
use runtime::{Control, Settings, Summary};
use serde_json::{Value, json};
use {
    connector_basic as _, connector_fanout as _, connector_filesystem as _, connector_hybrid as _,
};
use {format_csv as _, format_json as _};

const SCRIPT: &str = "
SET 'execution.checkpointing.dir' = 'memory://';
SET 'execution.checkpointing.interval' = '1 ms';
SET 'parallelism.default' = '1';
CREATE TABLE source (id INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts - INTERVAL '1' SECOND) WITH (
  'connector' = 'hybrid', 'source-identifiers' = 'old,new,made',
  'old.connector' = 'filesystem', 'old.path' = 'old', 'old.format' = 'csv',
  'new.connector' = 'filesystem', 'new.path' = 'new', 'new.format' = 'json',
  'made.connector' = 'datagen', 'made.number-of-rows' = '3', 'made.rows-per-second' = '1000000');
CREATE TABLE sink (id INT, ts TIMESTAMP(3)) WITH (
  'connector' = 'fanout', 'sink-identifiers' = 'files,void',
  'files.connector' = 'filesystem', 'files.path' = 'out', 'files.format' = 'csv',
  'files.auto-compaction' = 'true', 'files.sink.partition-commit.policy.kind' = 'success-file',
  'void.connector' = 'blackhole');
INSERT INTO sink SELECT * FROM source LIMIT 100;";

/// A file without a last line break is two chunks, so a checkpoint can fall inside it.
const FILES: [(&str, &str); 3] = [
    ("old/a1", "ts;id\n2026-03-14 09:00:00;1\n2026-03-14 09:00:01;2"),
    ("old/a2", "3,2026-03-14 09:00:02\n4,2026-03-14 09:00:03"),
    ("new/b", "[{\"id\": 5},\n{\"id\": 6, \"ts\": \"2026-03-14 09:00:09\"}]"),
];
const NAME: &str = "checkpoint-0-0of1-0000000009";

static STORED: Mutex<BTreeMap<String, Vec<u8>>> = Mutex::new(BTreeMap::new());
/// While it's `Some`, it gets every checkpoint that is saved.
static RECORDED: Mutex<Option<Vec<String>>> = Mutex::new(None);

/// Makes the job's files, runs it once, and gives the start of its checkpoints' header. Those
/// checkpoints are the seeds, so they're never of an older layout.
static HEADER: LazyLock<String> = LazyLock::new(|| {
    let folder = |name| std::env::var_os(name).expect("start this target with fuzz/run");
    std::env::set_current_dir(folder("FUZZ_SCRATCH")).unwrap();
    for (name, text) in FILES {
        fs::create_dir_all(Path::new(name).parent().unwrap()).unwrap();
        fs::write(name, text).unwrap();
        File::open(name).unwrap().set_modified(UNIX_EPOCH + Duration::from_secs(1)).unwrap();
    }
    *RECORDED.lock().unwrap() = Some(Vec::new());
    assert_eq!(run(None).unwrap().written, 9);
    let recorded = RECORDED.lock().unwrap().take().unwrap();
    for (number, checkpoint) in recorded.iter().enumerate() {
        let seed = Path::new(&folder("FUZZ_CORPUS")).join(format!("recorded-{number}"));
        fs::write(seed, checkpoint.split_once('\n').unwrap().1).unwrap();
    }
    recorded[0].lines().next().unwrap().rsplit_once(' ').unwrap().0.to_owned()
});

libfuzzer_sys::fuzz_target!(init: { LazyLock::force(&HEADER); }, |body: &[u8]| {
    let checksum = crc32fast::hash(body);
    let mut file = [format!("{} {checksum:08x}\n", *HEADER).as_bytes(), body].concat();
    // A checkpoint names files to rename and remove. With no slash, they're in the scratch folder.
    if serde_json::from_slice::<Value>(body).is_ok_and(|json| !json.to_string().contains('/')) {
        run(Some(file.clone())).inspect_err(|error| assert!(!error.to_string().is_empty())).ok();
        let mut rng = fastrand::Rng::with_seed(checksum.into());
        let at = rng.usize(..file.len());
        match rng.bool() {
            true => file[at] ^= rng.u8(1..),
            false => file.truncate(at),
        }
        let error = run(Some(file)).expect_err("the damage went unnoticed").to_string();
        assert!(error.contains("damaged") || error.contains("version"), "{error}");
    }
});

// Few changes of bytes leave JSON whole, so this changes one value.
libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let Ok(mut json) = serde_json::from_slice::<Value>(&data[..size]) else {
        return libfuzzer_sys::fuzzer_mutate(data, size, max_size);
    };
    let mut rng = fastrand::Rng::with_seed(seed.into());
    let mut pointers = Vec::new();
    list_pointers(&json, String::new(), &mut pointers);
    let other = json.pointer(rng.choice(&pointers).unwrap()).unwrap().clone();
    change(json.pointer_mut(rng.choice(&pointers).unwrap()).unwrap(), other, &mut rng);
    let text = json.to_string();
    let size = text.len().min(max_size);
    data[..size].copy_from_slice(&text.as_bytes()[..size]);
    size
});

fn list_pointers(value: &Value, pointer: String, all: &mut Vec<String>) {
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        list_pointers(item, format!("{pointer}/{index}"), all);
    }
    for (key, field) in value.as_object().into_iter().flatten() {
        let key = key.replace('~', "~0").replace('/', "~1");
        list_pointers(field, format!("{pointer}/{key}"), all);
    }
    all.push(pointer);
}

fn change(value: &mut Value, other: Value, rng: &mut fastrand::Rng) {
    let edges = json!([null, true, -1, 0, 255, u32::MAX, i64::MIN, i64::MAX, u64::MAX, "", [], {}]);
    let edge = edges[rng.usize(..12)].clone();
    match (rng.u8(..8), &mut *value) {
        (0, _) => *value = other,
        (1..4, Value::Array(items)) => items.push(rng.choice([edge, other]).unwrap()),
        (4.., Value::Array(items)) => items.retain(|_| rng.bool()),
        (1..3, Value::Object(fields)) => drop(fields.insert("old".into(), other)),
        (3.., Value::Object(fields)) => fields.retain(|_, _| rng.u8(..4) > 0),
        (2.., Value::Bool(flag)) => *flag ^= true,
        (4.., Value::Number(_)) => *value = rng.u64(..64).into(),
        (2.., Value::String(text)) => {
            let mut bytes = [text.as_bytes(), &[0; 32]].concat();
            let size = libfuzzer_sys::fuzzer_mutate(&mut bytes, text.len(), text.len() + 32);
            *text = String::from_utf8_lossy(&bytes[..size]).into();
        }
        _ => *value = edge,
    }
}

fn run(checkpoint: Option<Vec<u8>>) -> Result<Summary> {
    static TOKIO: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
    });
    static PLANNER: LazyLock<sql::Planner> =
        LazyLock::new(|| sql::Planner::new(Settings::linked().unwrap()));
    *STORED.lock().unwrap() = checkpoint.map(|bytes| (NAME.into(), bytes)).into_iter().collect();
    fs::remove_dir_all("out").ok();
    TOKIO.block_on(runtime::run(PLANNER.plan(SCRIPT).unwrap(), &Control::default()))
}

struct Memory;

connector_core::register_store!(Memory);

impl StoreFactory for Memory {
    fn scheme(&self) -> &'static str {
        "memory"
    }

    fn settings(&self) -> Vec<OptionSpec> {
        Vec::new()
    }

    fn create(&self, _: &str, _: &Options) -> Result<Box<dyn Store>> {
        Ok(Box::new(Memory))
    }
}

#[async_trait]
impl Store for Memory {
    async fn list(&self) -> Result<Vec<String>> {
        Ok(STORED.lock().unwrap().keys().cloned().collect())
    }

    async fn read(&self, name: &str) -> Result<Vec<u8>> {
        Ok(STORED.lock().unwrap()[name].clone())
    }

    async fn create(&self, name: &str, bytes: Vec<u8>) -> Result<bool> {
        if let Some(recorded) = &mut *RECORDED.lock().unwrap() {
            recorded.push(String::from_utf8(bytes.clone()).unwrap());
        }
        Ok(STORED.lock().unwrap().insert(name.into(), bytes).is_none())
    }

    async fn remove(&self, name: &str) -> Result<()> {
        STORED.lock().unwrap().remove(name);
        Ok(())
    }
}
