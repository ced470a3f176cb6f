//! `list`, `describe` and the option reference, all made from the factories' own declarations.

use std::fmt::Write;

use connector_core::options::{self, suggestion};
use connector_core::{Error, MetadataKey, OptionSpec, Result};
use runtime::Settings;

/// Something that has options.
struct Topic {
    name: &'static str,
    kind: String,
    description: &'static str,
    /// What starts each of its keys.
    prefix: String,
    specs: Vec<OptionSpec>,
    metadata: Vec<MetadataKey>,
}

impl Topic {
    fn new(
        name: &'static str,
        kind: impl ToString,
        description: &'static str,
        specs: Vec<OptionSpec>,
    ) -> Self {
        Self {
            name,
            kind: kind.to_string(),
            description,
            prefix: String::new(),
            specs,
            metadata: Vec::new(),
        }
    }

    /// Each working option's key, type, default and meaning.
    fn rows(&self) -> impl Iterator<Item = [String; 4]> {
        self.specs.iter().filter(|spec| !spec.is_refused() && !spec.is_flink_only()).map(|spec| {
            let default = match spec.default() {
                Some(default) => {
                    format!("`{}`", default.escape_debug().to_string().replace("\\\"", "\""))
                }
                None if spec.is_required() => "required".into(),
                None => String::new(),
            };
            [
                format!("{}{}", self.prefix, spec.key()),
                spec.kind(),
                default,
                spec.description().into(),
            ]
        })
    }

    /// Sentences on the keys that do nothing here, and on metadata.
    fn remarks(&self) -> Vec<String> {
        let key = |spec: &OptionSpec| format!("`{}{}`", self.prefix, spec.key());
        let metadata = self.metadata.iter().map(|it| {
            let access = if it.writable { "a sink can set it" } else { "read only" };
            format!("Metadata `{}`, {}, {access}: {}", it.key, it.data_type, it.description)
        });
        let refused = self.specs.iter().filter(|spec| spec.is_refused());
        let refused = refused.map(|spec| {
            format!("Refused: {}: {}.", key(spec), spec.description().trim_end_matches('.'))
        });
        let ignored: Vec<_> =
            self.specs.iter().filter(|spec| spec.is_flink_only()).map(key).collect();
        let ignored = (!ignored.is_empty()).then(|| {
            format!("Accepted with a notice, as they only tune Flink: {}.", ignored.join(", "))
        });
        metadata.chain(refused).chain(ignored).collect()
    }
}

fn connectors(settings: &Settings) -> impl Iterator<Item = Topic> {
    settings.environment().registry.connectors().map(|it| Topic {
        metadata: it.metadata(),
        ..Topic::new(it.identifier(), it.direction(), it.description(), it.options())
    })
}

fn formats(settings: &Settings) -> impl Iterator<Item = Topic> {
    settings.environment().registry.formats().map(|it| Topic {
        prefix: format!("{}.", it.identifier()),
        ..Topic::new(it.identifier(), "format", it.description(), it.options())
    })
}

fn common() -> Topic {
    Topic::new("common", "every table", "Options that every connector takes.", options::common())
}

fn topics(settings: &Settings) -> Vec<Topic> {
    let job = Topic::new("settings", "job", "What `SET` and `--set` take.", settings.specs());
    [job, common()].into_iter().chain(connectors(settings)).chain(formats(settings)).collect()
}

pub(crate) fn list(settings: &Settings) -> String {
    let mut text = String::from("Connectors:\n");
    for Topic { name, kind, description, .. } in connectors(settings) {
        let _ = writeln!(text, "  {name:<12} {kind:<13} {description}");
    }
    text += "Formats:\n";
    for Topic { name, description, .. } in formats(settings) {
        let _ = writeln!(text, "  {name:<12} {description}");
    }
    text
}

pub(crate) fn one(settings: &Settings, name: &str) -> Result<String> {
    let topics = topics(settings);
    let mut text = String::new();
    for topic in topics.iter().filter(|topic| topic.name == name) {
        let _ = writeln!(text, "{name} ({}): {}\n", topic.kind, topic.description);
        for [key, kind, default, meaning] in topic.rows() {
            let default = match default.as_str() {
                "" => String::new(),
                "required" => "; required".into(),
                value => format!("; default {value}"),
            };
            let _ = writeln!(text, "  {key} ({kind}{default})\n      {meaning}");
        }
        topic.remarks().iter().for_each(|remark| text += &format!("  {remark}\n"));
    }
    if text.is_empty() {
        let names: Vec<_> = topics.iter().map(|topic| topic.name).collect();
        let (hint, names) = (suggestion(name, &names), names.join(", "));
        return Err(Error::invalid(format!(
            "nothing is called `{name}`{hint} (there are: {names})"
        )));
    }
    if settings.environment().registry.connector(name).is_ok() {
        let keys: Vec<_> = common().rows().map(|[key, ..]| key).collect();
        let _ = writeln!(
            text,
            "\nEvery table also takes {}; see `runner describe common`.",
            keys.join(", ")
        );
    }
    Ok(text)
}

pub(crate) fn reference(settings: &Settings) -> String {
    let mut text = String::from(
        "# Options\n\n\
         Generated by `runner describe > docs/options.md`. Keys are case-sensitive; booleans and choices aren't.\n\
         A duration is a whole number and a unit (`500 ms`, `10 s`, `5 min`, `1 h`, `1 d`), and a bare number is\n\
         milliseconds unless the option says otherwise. A size is in powers of 1024 (`512 kb`, `64 mb`).\n",
    );
    let topics = topics(settings);
    for (index, topic) in topics.iter().enumerate() {
        let _ = write!(text, "\n## {}\n\n{} ({})\n\n", topic.name, topic.description, topic.kind);
        let is_same = |other: &&Topic| other.rows().eq(topic.rows());
        if let Some(Topic { name, .. }) = topics[..index].iter().find(is_same)
            && topic.rows().next().is_some()
        {
            let _ = writeln!(text, "It has the options of [{name}](#{name}).");
            continue;
        }
        if topic.rows().next().is_some() {
            text += "| Key | Type | Default | Meaning |\n|---|---|---|---|\n";
        }
        for row in topic.rows() {
            let [key, kind, default, meaning] = row.map(|cell| cell.replace('|', "\\|"));
            let _ = writeln!(text, "| `{key}` | {kind} | {default} | {meaning} |");
        }
        let remarks: String =
            topic.remarks().iter().map(|remark| format!("- {remark}\n")).collect();
        if !remarks.is_empty() {
            let _ = write!(text, "\n{remarks}");
        }
    }
    text
}
