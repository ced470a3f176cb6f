use connector_core::column::{BatchBuilder, Value};
use connector_core::format::Framing;
use connector_core::text::Moment;
use fastrand::Rng;

use crate::{SOCKET, show, table};

const PIECES: [&str; 16] = [
    "a",
    "7",
    "é😀",
    ",",
    ",",
    ";",
    "\"",
    "\"",
    "\n",
    "\r\n",
    "\r",
    " ",
    "\t",
    "\\",
    "#",
    "a-longer-run-of-text",
];

fn text(rng: &mut Rng, most: usize) -> String {
    (0..rng.usize(..=most)).filter_map(|_| rng.choice(PIECES)).collect()
}

fn options(rng: &mut Rng) -> Vec<(&'static str, &'static str)> {
    let all = [
        ("field-delimiter", rng.choice([";", "\\t", "|", " ", "-"]).unwrap()),
        ("escape-character", "\\"),
        ("allow-comments", "true"),
        ("trim-spaces", "true"),
        rng.choice([("quote-character", "'"), ("disable-quote-character", "true")]).unwrap(),
    ];
    all.into_iter().filter(|_| rng.u8(..4) == 0).collect()
}

fn cut<'a>(rng: &mut Rng, mut bytes: &'a [u8]) -> Vec<&'a [u8]> {
    let most = rng.choice([1, 4, 40]).unwrap();
    let next = || {
        bytes.split_off(..rng.usize(1..=most).min(bytes.len())).filter(|piece| !piece.is_empty())
    };
    std::iter::from_fn(next).collect()
}

#[test]
fn any_cut_of_any_input_gives_the_same_rows() {
    let (mut rng, mut rows) = (Rng::with_seed(7), 0);
    for _ in 0..1500 {
        let (options, schema) = (options(&mut rng), rng.choice(["x STRING", "x STRING, y STRING"]));
        let table = table(schema.unwrap(), &options);
        let start =
            rng.choice(["p,q\n", "p\n", "\u{feff}\"Y\",x\r\n", "Title\n\ny;z;x\n"]).unwrap();
        let input = format!("{start}{}", text(&mut rng, 60));
        let framing = rng.choice([Framing::Document, Framing::Document, SOCKET]).unwrap();
        let read = |pieces| table.read(framing, pieces).map_err(|error| error.to_string());
        let whole = read(vec![input.as_bytes()]);
        assert_eq!(read(cut(&mut rng, input.as_bytes())), whole, "{options:?} {input:?}");
        rows += whole.map_or(0, |read| read.rows.len());
    }
    assert!(rows > 2000, "only {rows} rows were compared");
}

#[test]
fn what_is_written_reads_back() {
    let (mut rng, mut compared) = (Rng::with_seed(8), 0);
    let schema =
        "s STRING, n BIGINT, x DOUBLE, d DECIMAL(38, 4), ts TIMESTAMP(6), b BYTES, t STRING";
    for _ in 0..300 {
        let mut options = options(&mut rng);
        if options.contains(&("disable-quote-character", "true")) {
            options.retain(|(key, _)| *key != "trim-spaces");
        }
        let table = table(schema, &options);
        let mut builder = BatchBuilder::new(&table.schema, 0);
        for _ in 0..10 {
            let (first, last, bytes) = (text(&mut rng, 4), text(&mut rng, 1), text(&mut rng, 2));
            let row = [
                Value::Text(&first),
                if rng.bool() { Value::Null } else { Value::Int(rng.i64(..)) },
                Value::Double(f64::from_bits(rng.u64(..))),
                Value::Decimal(rng.i128(..) >> rng.u8(4..128), 4),
                Value::Timestamp(Moment::from_micros(rng.i64(-1 << 50..1 << 55) >> rng.u8(..30))),
                Value::Bytes(bytes.as_bytes()),
                Value::Text(&last),
            ];
            builder.push_row(&row).unwrap();
        }
        let batch = builder.finish().unwrap();
        let (out, mut rows) = (table.write(&batch), show(&batch));
        out.bad().iter().rev().for_each(|bad| drop(rows.remove(bad.row)));
        let read = table.read(Framing::Document, cut(&mut rng, &out.bytes)).unwrap();
        compared += rows.len();
        assert_eq!((read.rows, read.bad), (rows, vec![]), "{options:?}");
    }
    assert!(compared > 2500, "only {compared} rows could be written");
}

/// A file's records are converted many at a time, and a socket's one by one.
#[test]
fn a_record_s_outcome_does_not_depend_on_its_neighbours() {
    let good = [
        &["1", "-22", " 3", "", "\"4\""][..],
        &["a", "", "\"b,\"\"c\"\"\"", "5\" disk", "some text of more than thirty-two bytes"],
        &["1;2", "", "3"],
        &["2026-03-14", "14.03.2026", ""],
    ];
    let (mut rng, mut bad) = (Rng::with_seed(9), 0);
    for _ in 0..60 {
        let lenient = rng.choice(["true", "false"]).unwrap();
        let table =
            table("n INT, s STRING, l ARRAY<INT>, d DATE", &[("ignore-parse-errors", lenient)]);
        let (rarity, mut input) = (rng.u32(2..2000), String::from("1,a,1;2,2026-03-14\n"));
        for _ in 0..500 {
            let fields = good.map(|good| match rng.u32(..rarity) {
                0 => rng.choice(["x", "1;x", "1,2", "\"1\"x"]).unwrap(),
                _ => rng.choice(good).unwrap(),
            });
            input += &(fields.join(",") + rng.choice(["\n", "\r\n"]).unwrap());
        }
        let read = table.file(&input);
        assert_eq!(read, table.read(SOCKET, [input.as_bytes()]).unwrap(), "{input}");
        bad += read.bad.len();
    }
    assert!(bad > 50, "only {bad} records were bad");
}
