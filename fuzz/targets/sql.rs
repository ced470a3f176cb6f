//! Any text is a valid script, schema or type, or gets an error that says it's invalid.
//!
//! Jobs are planned, which computes their constants, and are never run.
#![no_main]

use std::sync::LazyLock;

use connector_core::{DataType, Error, Result, Schema};
use runtime::Settings;
use sql::Planner;
use {
    connector_basic as _, connector_fanout as _, connector_filesystem as _, connector_hybrid as _,
};
use {format_csv as _, format_json as _, format_raw as _};

static PLANNER: LazyLock<Planner> = LazyLock::new(|| {
    Planner::new(Settings::linked().unwrap()).variables(|name| (name == "V").then(|| "1".into()))
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Ok(text) = str::from_utf8(data) else { return };
    for job in valid(PLANNER.plan(text)).unwrap_or_default() {
        assert!(!job.describe().is_empty());
    }
    let (source, sink) = ([("connector", "datagen")], [("connector", "blackhole")]);
    valid(PLANNER.plan_copy(text, source.into(), sink.into()));

    // Checkpoints and messages spell types out.
    if let Ok(data_type) = text.parse::<DataType>() {
        assert_eq!(data_type.to_string().parse::<DataType>().unwrap(), data_type);
    }
    if let Ok(schema) = text.parse::<Schema>() {
        assert_eq!(schema.to_string().parse::<Schema>().unwrap(), schema);
    }
});

fn valid<T>(planned: Result<T>) -> Option<T> {
    if let Err(error) = &planned {
        assert!(matches!(error, Error::Invalid(problems) if !problems.is_empty()), "{error:?}");
        assert!(!error.to_string().is_empty());
    }
    planned.ok()
}
