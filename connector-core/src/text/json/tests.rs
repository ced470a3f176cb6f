use serde::de::IgnoredAny;

use super::*;

#[test]
fn it_accepts_and_unescapes_what_serde_json_does() {
    let pieces = [
        "{",
        "}",
        "[",
        "]",
        ",",
        ":",
        "\"",
        "\"k\":",
        "\"a long key, of over sixteen bytes\":",
        "0",
        "12",
        "1234567890123",
        ".",
        "-",
        ".5",
        "e",
        "E+3",
        "true",
        "false",
        "null",
        "nul",
        " ",
        "\n",
        "\u{1}",
        "é",
        "\\",
        "\\n",
        "\\\"",
        "\\u00e9",
        "\\u0041",
        "\\uD83D",
        "\\ude00",
        "\\u12",
        "[1,{}]",
    ];
    let (mut rng, mut valid) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..100_000 {
        let inside: String = (0..rng.usize(..6)).filter_map(|_| rng.choice(pieces)).collect();
        let (open, close) = rng.choice([("", ""), ("[", "]"), ("{\"k\":", "}")]).unwrap();
        // The quick paths need some bytes after a token.
        let text = format!("{open}{inside}{close}{}", " ".repeat(rng.usize(..2) * 40));
        let is_json = serde_json::from_str::<IgnoredAny>(&text).is_ok();
        assert_eq!(Cursor::new(&text, 9).only().is_ok(), is_json, "{text}");
        valid += usize::from(is_json);

        let (text, mut out) = (format!("\"{inside}\""), Vec::new());
        let mut cursor = Cursor::new(&text, 0);
        let is_string = cursor.string_into(&mut out) == Ok(true) && cursor.peek().is_none();
        let theirs = serde_json::from_str::<String>(&text).map(String::into_bytes);
        assert_eq!(is_string.then_some(out), theirs.ok(), "{text}");
    }
    assert!(valid > 5000);
}

#[test]
fn brackets_must_pair_at_any_depth() {
    let mut rng = fastrand::Rng::with_seed(2);
    let (mut text, mut close) = (String::new(), String::new());
    for _ in 0..300 {
        let (before, after) = if rng.bool() { ("[[],", "]") } else { ("{\"k\":", ",\"l\":{}}") };
        (text, close) = (text + before, format!("{after}{close}"));
    }
    let text = text + "1" + &close;
    assert_eq!(Cursor::new(&text, 301).only(), Ok(&*text));
    assert_eq!(Cursor::new(&text, 300).only(), Err(Stop::TooDeep));
    for (at, _) in text.match_indices(']') {
        let swapped = format!("{}}}{}", &text[..at], &text[at + 1..]);
        assert!(Cursor::new(&swapped, 301).only().is_err());
    }
}

/// Valid JSON, with tokens of all lengths at all places of a stretch.
fn value(rng: &mut fastrand::Rng, depth: usize) -> String {
    let scalars = ["0", "-0.5", "12", "1234567.25", "1e5", "-1.5E-3", "true", "false", "null"];
    let text = match rng.usize(..if depth < 4 { 5 } else { 3 }) {
        0 | 1 => rng.choice(scalars).unwrap().to_owned(),
        2 => string(rng),
        3 => format!("[{}]", several(rng, |rng| value(rng, depth + 1))),
        _ => format!("{{{}}}", members(rng, depth + 1)),
    };
    let mut space = || rng.choice(["", "", "", "", " ", "  \t\r", "\n"]).unwrap();
    format!("{}{text}{}", space(), space())
}

fn several(rng: &mut fastrand::Rng, one: impl Fn(&mut fastrand::Rng) -> String) -> String {
    Vec::from_iter((0..rng.usize(..5)).map(|_| one(rng))).join(",")
}

fn members(rng: &mut fastrand::Rng, depth: usize) -> String {
    several(rng, |rng| {
        format!("{}{}:{}", string(rng), " ".repeat(rng.usize(..9) / 8), value(rng, depth))
    })
}

fn string(rng: &mut fastrand::Rng) -> String {
    let plain = ["a", "é", "🙂", "0123456789", "{", "]", ":", ",", " "];
    let escapes = [r"\\", r#"\""#, r"\n", r"\/", r"\b", r"\u00e9", r"\u0001", r"\uD83D\uDE42"];
    let (pieces, most) = ([&plain[..], &plain, &escapes].concat(), 1 << rng.usize(..8));
    let inside: String =
        (0..rng.usize(..most)).filter_map(|_| rng.choice(&pieces).copied()).collect();
    format!("\"{inside}\"")
}

/// Leaves half of all texts alone. In the others, a character is added, dropped or replaced.
fn damage(rng: &mut fastrand::Rng, text: &mut String, from: usize) {
    let at = text.floor_char_boundary(rng.usize(from..text.len()));
    let end = if rng.bool() { at } else { text.ceil_char_boundary(at + 1) };
    let others = ["", "{", "}", "[", "]", ",", ":", "\"", "\\", "0", "-", ".", "x", " ", "\t"];
    if rng.bool() {
        text.replace_range(at..end, rng.choice(others).unwrap());
    }
}

#[test]
fn a_skim_finds_the_keys_and_the_faults_that_a_walk_does() {
    let (mut rng, mut sound) = (fastrand::Rng::with_seed(3), 0);
    for _ in 0..10_000 {
        let mut text = format!("{{\"k\":{},\"l\":{}}}", value(&mut rng, 1), value(&mut rng, 2));
        damage(&mut rng, &mut text, 4);
        text += rng.choice(["", "\n{\"a\": tru", "]]\"\\"]).unwrap();
        let mut walk = Cursor::new(&text, usize::MAX);
        walk = if rng.bool() { walk.on_line() } else { walk };
        let (mut skim, mut walked, mut skimmed) = (walk, Vec::new(), Vec::new());
        let is_sound = walk.children(|key, json| json.skip().map(|_| walked.push(key))).is_ok();
        skim.go_to(1);
        assert_eq!(skim.find_keys(&mut skimmed), is_sound, "{text}");
        if is_sound {
            let key_at = |place| Cursor::new(&text[place..], 0).key().unwrap().unescaped();
            assert!(skimmed.into_iter().map(key_at).eq(walked.iter().map(|key| key.unescaped())));
            assert_eq!(skim.place(), walk.place(), "{text}");
            sound += 1;
        }
    }
    assert!((3000..8000).contains(&sound), "{sound}");
}

#[test]
fn a_skim_leaves_deep_values_to_a_walk() {
    for depth in [62, 63, 64, 200] {
        let text = format!("\"k\":{}{}}}", "[".repeat(depth), "]".repeat(depth));
        assert_eq!(Cursor::new(&text, 0).find_keys(&mut Vec::new()), depth < 63);
    }
}

#[test]
fn long_strings_are_read_and_written_as_serde_json_does() {
    let mut rng = fastrand::Rng::with_seed(4);
    for _ in 0..5000 {
        let (mut text, mut read) = (string(&mut rng), Vec::new());
        damage(&mut rng, &mut text, 1);
        let theirs = serde_json::from_str::<String>(&text).ok();
        let mut cursor = Cursor::new(&text, 0);
        let is_string = cursor.string_into(&mut read) == Ok(true) && cursor.peek().is_none();
        assert_eq!(is_string.then_some(&*read), theirs.as_ref().map(String::as_bytes), "{text}");
        let is_json = serde_json::from_str::<IgnoredAny>(&text).is_ok();
        assert_eq!(Cursor::new(&text, 0).only().is_ok(), is_json, "{text}");

        let Some(meant) = theirs else { continue };
        let (buffer, plain) = (format!("{meant}\"\n"), serde_json::to_string(&meant).unwrap());
        let write = |astral| {
            let mut out = Vec::new();
            write_string(Piece::new(buffer.as_bytes(), 0..meant.len()), astral, &mut out);
            String::from_utf8(out).unwrap()
        };
        assert_eq!(write(Astral::Plain).to_lowercase(), plain.to_lowercase());
        let escaped = write(Astral::Escaped);
        assert!(!escaped.contains('🙂'));
        assert_eq!(serde_json::from_str::<String>(&escaped).unwrap(), meant);
    }
}
