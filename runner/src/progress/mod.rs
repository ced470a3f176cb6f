//! The progress bar of a bounded job, and the status line of an endless one.

mod speed;

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use runtime::{Activity, Control, Figures, SourceFigures};

use crate::args::{LogFormat, WatchArgs, When};
use crate::screen;
use crate::text::{amount, inert, span, timestamp};
use speed::Speed;

/// A job that is over within two of these draws nothing.
const TICK: Duration = Duration::from_millis(250);
const BAR_WIDTH: usize = 24;
const SEPARATOR: &str = " | ";

/// Whether the status is to be drawn. If so, the terminal is set up to be shared with it.
pub(crate) fn prepare(args: &WatchArgs) -> bool {
    let is_shown = match args.progress {
        When::Auto => {
            std::io::stderr().is_terminal()
                && args.log_format == LogFormat::Text
                && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
        }
        When::Always => true,
        When::Never => false,
    };
    if is_shown {
        screen::share(args.progress == When::Auto);
    }
    is_shown
}

/// Draws until it's dropped. It only samples the figures, so the job does nothing for it.
pub(crate) async fn show(control: &Control) -> ! {
    let mut status = Status {
        rows: Speed::over(Duration::from_secs(3)),
        work: Speed::over(Duration::from_secs(15)),
        reading: Vec::new(),
    };
    tokio::time::sleep(TICK).await;
    status.parts(&control.figures(), Instant::now());
    loop {
        tokio::time::sleep(TICK).await;
        let (columns, rows) = screen::size();
        let mut lines = wrap(&status.parts(&control.figures(), Instant::now()), columns);
        lines.truncate(rows.div_ceil(2));
        screen::draw(&lines);
    }
}

struct Status {
    rows: Speed,
    work: Speed,
    /// The tables and children whose progress `work` measures.
    reading: Vec<String>,
}

impl Status {
    fn parts(&mut self, figures: &Figures, now: Instant) -> Vec<String> {
        let current = || figures.sources.iter().filter(|(_, source)| source.is_current);
        let sources: Vec<_> = current().map(|(_, source)| source).collect();
        let summary = figures.summary();
        let mut parts = Vec::new();
        match figures.activity {
            Activity::Starting => parts.push("starting".into()),
            Activity::Stopping => parts.push("stopping".into()),
            Activity::Running | Activity::Ended => {}
        }
        let children = sources.iter().filter_map(|source| source.child());
        parts.extend(children.map(|child| format!("reading `{child}`")));

        let reading = current().map(|(name, it)| format!("{name}.{:?}", it.child())).collect();
        if std::mem::replace(&mut self.reading, reading) != self.reading {
            self.work.forget();
        }
        parts.extend(self.progress(&sources, now));
        let rate = self.rows.measure(now, summary.read as f64).unwrap_or(0.0);
        let rows = if summary.read == 1 { "row" } else { "rows" };
        parts.push(format!("{} {rows}, {}/s", amount(summary.read), amount(rate.round() as u64)));

        if sources.iter().any(|source| !source.bounded) {
            let lag = sources.iter().filter_map(|source| source.lag()).reduce(u64::saturating_add);
            parts.extend(lag.map(|lag| format!("lag {}", amount(lag))));
            let watermark =
                sources.iter().filter(|it| !it.ended).filter_map(|it| it.watermark).min();
            parts.extend(watermark.map(|time| format!("watermark {}", timestamp(time, b' ', 0))));
        }
        parts.push(format!("{} rejected", amount(summary.rejected)));
        if summary.skipped > 0 {
            parts.push(format!("{} skipped", amount(summary.skipped)));
        }
        if let Some((at, _)) = figures.last_checkpoint {
            parts.push(format!("checkpoint {} ago", span(at.elapsed().unwrap_or_default())));
        }
        for (name, sink) in &figures.sinks {
            parts.extend(sink.stalled().map(|time| format!("`{name}` stalled for {}", span(time))));
        }
        parts
    }

    /// An endless job has a bar only while it works off a backlog, such as a hybrid's history.
    fn progress(&mut self, sources: &[&SourceFigures], now: Instant) -> Option<String> {
        let sum: Option<f64> = sources.iter().map(|source| source.progress()).sum();
        let done = sum.filter(|_| !sources.is_empty())? / sources.len() as f64;
        let speed = self.work.measure(now, done);
        if done >= 1.0 && sources.iter().any(|source| !source.bounded) {
            return None;
        }
        let bar = "#".repeat((done * BAR_WIDTH as f64) as usize);
        let left =
            speed.and_then(|speed| Duration::try_from_secs_f64(((1.0 - done) / speed).ceil()).ok());
        let left = left.map_or(String::new(), |left| format!(", {} left", span(left)));
        Some(format!("[{bar:-<BAR_WIDTH$}] {}%{left}", (done * 100.0) as u32))
    }
}

/// Fills lines with whole parts. The terminal cuts one that is too wide even alone.
fn wrap(parts: &[String], columns: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for part in parts.iter().map(|part| inert(part)) {
        match lines.last_mut() {
            Some(line) if line.len() + SEPARATOR.len() + part.len() < columns => {
                line.extend([SEPARATOR, &part]);
            }
            _ => lines.push(part),
        }
    }
    lines
}
