//! Flink's own functions. Each file registers those of one subject.

/// Registers several functions, each given as the arguments of `Function::new`.
macro_rules! builtins {
    ($($name:literal, $usage:literal, $description:literal, $bind:expr;)*) => {
        $($crate::register_function!(
            $crate::functions::Function::new($name, $usage, $description, $bind)
        );)*
    };
}

mod arithmetic;
mod arrays;
mod comparison;
mod decimal;
mod encoding;
mod json;
mod math;
mod nested;
mod order;
mod prepared;
mod random;
mod regexp;
mod rounding;
mod text;
mod time;
mod url;

/// What nearly every file here needs.
mod prelude {
    pub(super) use connector_core::DataType as T;
    pub(super) use connector_core::column::Value;
    pub(super) use connector_core::text::ValueError;

    pub(super) use super::prepared::Prepared;
    pub(super) use crate::functions::rows::check_size;
    pub(super) use crate::functions::{Bound, Call, Failure, Output, Param as P, Row, common_type};

    pub(super) type Binding = Result<Bound, Failure>;
    pub(super) type Pushed = Result<(), Failure>;

    /// A user's text as a message shows it.
    pub(super) fn quoted(text: &str) -> String {
        connector_core::text::excerpt(text.as_bytes())
    }
}

use connector_core::Result;
use connector_core::arrow::array::ArrayRef;

use super::{Operand, Outcome};

/// The result of an Arrow kernel, which has one value if all its operands were constants.
fn broadcast(values: ArrayRef, rows: usize) -> Result<Outcome> {
    let is_column = values.len() == rows;
    Ok(if is_column { values } else { Operand::Constant(values).to_column(rows)? }.into())
}
