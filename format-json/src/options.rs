use connector_core::text::DATE_ORDER;
use connector_core::{Opt, OptionSpec, option_enum};

option_enum! {
    pub enum Standard { Sql = "SQL", Iso = "ISO-8601" }
}

option_enum! {
    pub enum NullKeyMode { Fail = "FAIL", Drop = "DROP", Literal = "LITERAL" }
}

pub const FAIL_ON_MISSING_FIELD: Opt<bool> = Opt::new(
    "fail-on-missing-field",
    "Whether an object that lacks a column's key is a bad record. If not, the column is NULL.",
)
.default("false");
pub const IGNORE_PARSE_ERRORS: Opt<bool> = Opt::new(
    "ignore-parse-errors",
    "Whether to read a bad value as NULL, and to drop a record that isn't JSON. Both are counted.",
)
.default("false");
pub const TIMESTAMP_STANDARD: Opt<Standard> = Opt::new(
    "timestamp-format.standard",
    "What is written between a date and its time: a space for SQL, T for ISO-8601. Both are read.",
)
.default("SQL");
pub const NULL_KEY_MODE: Opt<NullKeyMode> = Opt::new(
    "map-null-key.mode",
    "What happens when a map with a NULL key is written: the row is a bad record, the entry is \
     dropped, or the key is `map-null-key.literal`.",
)
.default("FAIL");
pub const NULL_KEY_LITERAL: Opt<String> =
    Opt::new("map-null-key.literal", "What a NULL key is written as in the mode LITERAL.")
        .default("null");
pub const PLAIN_DECIMALS: Opt<bool> = Opt::new(
    "encode.decimal-as-plain-number",
    "Whether to write a decimal with its whole scale, as in 100.00, and not as 1E+2.",
)
.default("false");
pub const IGNORE_NULL_FIELDS: Opt<bool> =
    Opt::new("encode.ignore-null-fields", "Whether to leave out the fields that are NULL.")
        .default("false");

pub fn all() -> Vec<OptionSpec> {
    vec![
        FAIL_ON_MISSING_FIELD.spec(),
        IGNORE_PARSE_ERRORS.spec(),
        DATE_ORDER.spec(),
        TIMESTAMP_STANDARD.spec(),
        NULL_KEY_MODE.spec(),
        NULL_KEY_LITERAL.spec(),
        PLAIN_DECIMALS.spec(),
        IGNORE_NULL_FIELDS.spec(),
        OptionSpec::flink_only("decode.json-parser.enabled"),
    ]
}
