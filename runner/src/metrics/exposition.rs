//! A job's figures in Prometheus's text format.

use std::fmt::Write;
use std::time::{SystemTime, UNIX_EPOCH};

use runtime::{Activity, Figures, SinkFigures, SourceFigures};

use crate::text::inert;

/// A metric's name, its help, and how to read it. A name that ends in `_total` is a counter's.
type Metric<T> = (&'static str, &'static str, fn(&T) -> Option<f64>);

#[rustfmt::skip]
const OF_SOURCES: [Metric<SourceFigures>; 8] = [
    ("runner_source_rows_total", "Rows and bad records read.", |it| Some(it.read as f64)),
    ("runner_source_bytes_total", "About how many bytes were read, after decompression.", |it| Some(it.bytes as f64)),
    ("runner_source_rejected_total", "Records written to a rejects file.", |it| Some(it.rejected as f64)),
    ("runner_source_skipped_total", "Records dropped because an option said so.", |it| Some(it.skipped as f64)),
    ("runner_source_nulled_total", "Values that ignore-parse-errors made NULL.", |it| Some(it.nulled as f64)),
    ("runner_source_lag_records", "Records in the source that are not yet written.", |it| Some(it.lag()? as f64)),
    ("runner_source_progress_ratio", "The share of the known input that is done.", SourceFigures::progress),
    ("runner_source_watermark_timestamp_seconds", "The watermark.", |it| Some(it.watermark? as f64 / 1e3)),
];

#[rustfmt::skip]
const OF_SINKS: [Metric<SinkFigures>; 3] = [
    ("runner_sink_rows_total", "Rows that the sink took.", |it| Some(it.taken as f64)),
    ("runner_sink_returned_total", "Rows that it took, and then refused or lost.", |it| Some(it.returned as f64)),
    ("runner_sink_stalled", "1 while a call to it has taken 3 seconds or more.", |it| Some(it.stalled().is_some().into())),
];

#[rustfmt::skip]
const OF_JOB: [Metric<Figures>; 4] = [
    ("runner_ready", "1 while every source and sink is open.", |it| Some((it.activity == Activity::Running).into())),
    ("runner_checkpoints_total", "Checkpoints completed.", |it| Some(it.checkpoints as f64)),
    ("runner_last_checkpoint_timestamp_seconds", "When the last checkpoint was complete.", |it| seconds(it.last_checkpoint?.0)),
    ("runner_last_checkpoint_duration_seconds", "How long it took.", |it| Some(it.last_checkpoint?.1.as_secs_f64())),
];

#[rustfmt::skip]
const OF_PROCESS: [Metric<SystemTime>; 5] = [
    ("process_start_time_seconds", "When the run began.", |started| seconds(*started)),
    ("process_cpu_seconds_total", "User and system CPU time.", |_| cpu_seconds()),
    ("process_resident_memory_bytes", "Resident memory.", |_| Some(own_figure("status", "VmRSS:")? * 1024.0)),
    ("process_open_fds", "Open files and sockets.", |_| Some(std::fs::read_dir("/proc/self/fd").ok()?.count() as f64)),
    ("process_max_fds", "The limit on them.", |_| own_figure("limits", "Max open files")),
];

pub(super) fn of(figures: &Figures, started: SystemTime) -> String {
    let mut page = Page::default();
    let table = |name: &str| format!("{{table={}}}", quoted(name));
    let sources: Vec<_> = figures.sources.iter().map(|(name, it)| (table(name), it)).collect();
    page.add_all(&OF_SOURCES, &sources);
    let children = figures.sources.iter().filter_map(|(name, source)| {
        Some((format!("{{table={},child={}}}", quoted(name), quoted(source.child()?)), 1.0))
    });
    page.add("runner_source_child", "1 for the child that a hybrid source is reading.", children);
    let sinks: Vec<_> = figures.sinks.iter().map(|(name, it)| (table(name), it)).collect();
    page.add_all(&OF_SINKS, &sinks);
    page.add_all(&OF_JOB, &[(String::new(), figures)]);
    page.add_all(&OF_PROCESS, &[(String::new(), &started)]);
    page.0
}

#[derive(Default)]
struct Page(String);

impl Page {
    fn add_all<T>(&mut self, metrics: &[Metric<T>], subjects: &[(String, &T)]) {
        for (name, help, read) in metrics {
            let samples =
                subjects.iter().filter_map(|(labels, it)| Some((labels.clone(), read(it)?)));
            self.add(name, help, samples);
        }
    }

    /// A metric with no known value is left out.
    fn add(&mut self, name: &str, help: &str, samples: impl Iterator<Item = (String, f64)>) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        for (place, (labels, value)) in samples.enumerate() {
            if place == 0 {
                let _ = writeln!(self.0, "# HELP {name} {help}\n# TYPE {name} {kind}");
            }
            let _ = writeln!(self.0, "{name}{labels} {value}");
        }
    }
}

/// The format has no escape for most control characters, so they're spelt out as in the log.
/// Backslashes are doubled before that too, so that no two names get one label.
fn quoted(text: &str) -> String {
    let value = inert(&text.replace('\\', r"\\"));
    format!("\"{}\"", value.replace('\\', r"\\").replace('"', "\\\""))
}

fn seconds(time: SystemTime) -> Option<f64> {
    Some(time.duration_since(UNIX_EPOCH).ok()?.as_millis() as f64 / 1e3)
}

/// The number after `key` in one of Linux's files about this process.
fn own_figure(file: &str, key: &str) -> Option<f64> {
    let text = std::fs::read_to_string(format!("/proc/self/{file}")).ok()?;
    text.split_once(key)?.1.split_whitespace().next()?.parse().ok()
}

#[allow(unsafe_code)]
fn cpu_seconds() -> Option<f64> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only fills in `time`.
    let code = unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    (code == 0).then(|| time.tv_sec as f64 + time.tv_nsec as f64 / 1e9)
}
