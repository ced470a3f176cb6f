//! Scalar functions and operators, and how to add your own.
//!
//! A function is bound once, to its arguments' types and constant values, and then runs on whole
//! columns. Yours is known to every program that links your crate:
//!
//! ```
//! use connector_core::DataType;
//! use sql::functions::{Function, Param};
//!
//! sql::register_function!(Function::new("SHOUT", "SHOUT(text)", "Adds a `!`.", |call| {
//!     let signature = call.takes(&[Param::Text])?;
//!     Ok(signature.rows(DataType::STRING, |row, out| out.concat([row.text(0), "!"])))
//! }));
//!
//! assert!(sql::functions::Functions::linked()?.find("shout").is_ok());
//! # Ok::<(), connector_core::Error>(())
//! ```
//!
//! # Operators and special forms
//!
//! The planner calls these by the names below. A `KEYWORD` argument is a constant string in upper
//! case. `NOT LIKE`, `NOT IN`, `NOT SIMILAR TO` and `IS NOT JSON` are `NOT` around the plain form.
//! `BETWEEN`, `CASE`, `IF`, `COALESCE`, `IFNULL`, `AND` and `OR` are the planner's own, and `CAST`
//! is [`connector_core::cast`].
//!
//! | SQL | Name | Arguments |
//! |---|---|---|
//! | `a + b` and so on; `-a`, `+a` | `+` `-` `*` `/` `%` | `a, b`; or `a` alone |
//! | Comparisons | `=` `<>` `<` `<=` `>` `>=` `IS DISTINCT FROM` `IS NOT DISTINCT FROM` | `a, b` |
//! | Tests | `NOT` `IS NULL` `IS NOT NULL` `IS TRUE` `IS NOT TRUE` `IS FALSE` `IS NOT FALSE` `IS UNKNOWN` `IS NOT UNKNOWN` | `a` |
//! | `a IN (x, y)` | `IN` | `a, x, y` |
//! | `a \|\| b` | `\|\|` | `a, b` |
//! | `a LIKE p ESCAPE e` | `LIKE`, `SIMILAR TO` | `a, p[, e]` |
//! | `a[i]`, `m[key]` | `ITEM` | `a, i` |
//! | `r.name` | `FIELD` | `r, 'name'` |
//! | `ARRAY[..]`, `MAP[k, v, ..]`, `ROW(..)` | `ARRAY`, `MAP`, `ROW` | as written |
//! | `TRIM(LEADING c FROM s)` | `TRIM` | `s[, c[, BOTH/LEADING/TRAILING]]`; `c` is `' '` if it's left out |
//! | `POSITION(x IN s FROM n)` | `POSITION` | `x, s[, n]` |
//! | `SUBSTRING(s FROM i FOR n)` | `SUBSTRING` | `s, i[, n]` |
//! | `OVERLAY(s PLACING x FROM i FOR n)` | `OVERLAY` | `s, x, i[, n]` |
//! | `EXTRACT(YEAR FROM t)` | `EXTRACT` | `UNIT, t` |
//! | `FLOOR(t TO DAY)` | `FLOOR`, `CEIL` | `t[, UNIT]` |
//! | `TIMESTAMPADD(DAY, n, t)`, `TIMESTAMPDIFF(DAY, a, b)` | the same | `UNIT`, then as written |
//! | `CURRENT_DATE`, `LOCALTIME`, `PI` and so on | the same | none |
//! | `JSON_VALUE(j, p RETURNING t x ON EMPTY y ON ERROR)` | `JSON_VALUE` | `j, p[, a NULL constant of type t, NULL/ERROR/DEFAULT, x's default or NULL, NULL/ERROR/DEFAULT, y's default or NULL]` |
//! | `JSON_QUERY(j, p RETURNING t w WRAPPER x ON EMPTY y ON ERROR)` | `JSON_QUERY` | `j, p[, WITHOUT/CONDITIONAL/UNCONDITIONAL, x, y[, a NULL constant of type t]]`, where `x` and `y` are `NULL/ERROR/EMPTY ARRAY/EMPTY OBJECT` |
//! | `JSON_EXISTS(j, p x ON ERROR)` | `JSON_EXISTS` | `j, p[, TRUE/FALSE/UNKNOWN/ERROR]` |
//! | `JSON_OBJECT(k VALUE v, .. x ON NULL)` | `JSON_OBJECT` | `NULL/ABSENT, k, v, ..`; the default is `NULL` |
//! | `JSON_ARRAY(v, .. x ON NULL)` | `JSON_ARRAY` | `NULL/ABSENT, v, ..`; the default is `ABSENT` |
//! | `j IS JSON OBJECT` | `IS JSON` | `j[, VALUE/SCALAR/ARRAY/OBJECT]` |
//!
//! The planner sets [`Argument::is_json`] on an argument that is itself a call of `JSON_OBJECT`,
//! `JSON_ARRAY` or `JSON`, so that it's nested instead of quoted.

mod builtin;
mod call;
mod kernel;
mod registry;
mod rows;
#[cfg(test)]
mod tests;
mod typing;

pub use call::{Argument, Call, Param, Signature};
pub use connector_core::cast::Outcome;
pub use kernel::{Bound, Failure, Kernel, Operand};
pub use registry::{Function, Functions, ScalarFunction};
pub use rows::{Output, Row};
pub use typing::common_type;

#[doc(hidden)]
pub mod __private {
    pub use super::registry::Registration;
    pub use connector_core::__private::inventory;
}
