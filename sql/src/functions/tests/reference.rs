//! Keeps the list in `docs/functions.md` current.

use std::fmt::Write;

use connector_core::__private::inventory;

use crate::functions::registry::Registration;

const MARKER: &str = "<!-- The rest is generated: UPDATE_DOCS=1 cargo test -p sql reference -->\n";

/// Each heading, and the modules whose functions go under it.
const SECTIONS: [(&str, &[&str]); 9] = [
    ("Comparisons", &["comparison"]),
    ("Numbers", &["arithmetic", "math", "rounding"]),
    ("Strings", &["text"]),
    ("Patterns", &["regexp"]),
    ("Hashes, encodings and URLs", &["encoding", "url"]),
    ("Dates and times", &["time"]),
    ("Arrays, maps and rows", &["arrays", "nested"]),
    ("JSON", &["json"]),
    ("Random values", &["random"]),
];

fn list() -> String {
    let mut entries: Vec<_> = inventory::iter::<Registration>().collect();
    entries.sort_by_key(|entry| entry.function.name());
    let mut list = String::from("\n## All functions\n");
    for (heading, modules) in SECTIONS {
        writeln!(list, "\n### {heading}\n\n| Call | Result |\n|---|---|").unwrap();
        let belongs =
            |entry: &mut &Registration| entry.module.split("::").any(|it| modules.contains(&it));
        for Registration { function, .. } in entries.extract_if(.., belongs) {
            let [usage, description] =
                [function.usage(), function.description()].map(|it| it.replace('|', r"\|"));
            writeln!(list, "| `{usage}` | {description} |").unwrap();
        }
    }
    let unlisted: Vec<_> = entries.iter().map(|entry| entry.module).collect();
    assert!(unlisted.is_empty(), "SECTIONS lacks {unlisted:?}");
    list
}

#[test]
fn the_reference_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/functions.md");
    let page = std::fs::read_to_string(path).unwrap();
    let (written, generated) = page.split_once(MARKER).unwrap();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, [written, MARKER, &list()].concat()).unwrap();
    } else {
        assert!(generated == list(), "docs/functions.md is stale. {MARKER}");
    }
}
