use std::fmt::Display;
use std::sync::Arc;

use connector_core::arrow::array::cast::AsArray;
use connector_core::arrow::array::{Array, ArrayRef, StringArray};
use connector_core::column::{ColumnView, Value};
use connector_core::{DataType, Result, Zone};

use super::rows::RowKernel;
use super::{Bound, Failure, Operand, Outcome, Output, Row};

/// What is known of an argument before any row is read.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Argument {
    /// Its type, before any cast.
    pub data_type: DataType,
    /// Its value, as an array of length 1, if that is the same in every row.
    pub constant: Option<ArrayRef>,
    /// Whether it's the JSON text that `JSON_OBJECT`, `JSON_ARRAY` or `JSON` just made.
    pub is_json: bool,
}

impl Argument {
    /// An argument that varies from row to row, unless `constant` is given.
    pub fn new(data_type: DataType, constant: Option<ArrayRef>) -> Self {
        Self { data_type, constant, is_json: false }
    }

    /// A keyword of a special form, such as the `DAY` of `FLOOR(t TO DAY)`.
    pub fn keyword(word: &str) -> Self {
        Self::new(DataType::STRING, Some(Arc::new(StringArray::from(vec![word]))))
    }
}

/// One use of a function in a query.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Call<'a> {
    /// The arguments, in order.
    pub arguments: &'a [Argument],
    /// `table.local-time-zone`
    pub zone: &'a Zone,
}

/// What a function accepts as one argument. A bare `NULL` fits each.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Param {
    /// Any type.
    Any,
    /// `BOOLEAN`
    Boolean,
    /// Any of the four integer types.
    Integer,
    /// Any number, as it is.
    Number,
    /// Any number, cast to `DOUBLE`.
    Double,
    /// Any string.
    Text,
    /// A string or bytes; [`Row::bytes`] reads both.
    Bytes,
    /// A `DATE`, `TIME`, `TIMESTAMP` or `TIMESTAMP_LTZ`.
    Temporal,
    /// Any array.
    Array,
    /// Any map.
    Map,
}

impl Param {
    /// The type to cast an argument of type `given` to, or else what was expected.
    fn fit(self, given: &DataType) -> Result<DataType, &'static str> {
        use DataType as T;
        let null = || Box::new(T::Null);
        let (fits, for_null, expected) = match self {
            Self::Any => (true, T::Null, ""),
            Self::Boolean => (*given == T::Boolean, T::Boolean, "a BOOLEAN"),
            Self::Integer => (given.is_integer(), T::Int, "an integer"),
            Self::Number => (given.is_numeric(), T::Int, "a number"),
            Self::Double if given.is_numeric() => return Ok(T::Double),
            Self::Double => (false, T::Double, "a number"),
            Self::Text => (given.is_text(), T::STRING, "a string"),
            Self::Bytes => (given.is_text() || given.is_binary(), T::STRING, "a string or bytes"),
            Self::Temporal => {
                let fits = given.is_timestamp() || matches!(given, T::Date | T::Time(_));
                (fits, T::Timestamp(3), "a date, a time or a timestamp")
            }
            Self::Array => (matches!(given, T::Array(_)), T::Array(null()), "an array"),
            Self::Map => (matches!(given, T::Map(..)), T::Map(null(), null()), "a map"),
        };
        match given {
            T::Null => Ok(for_null),
            _ if fits => Ok(given.clone()),
            _ => Err(expected),
        }
    }
}

impl<'a> Call<'a> {
    /// A call with these arguments.
    pub fn new(arguments: &'a [Argument], zone: &'a Zone) -> Self {
        Self { arguments, zone }
    }

    /// Checks that there is one argument for each of `params`, and that each fits.
    pub fn takes(&self, params: &[Param]) -> Result<Signature, Failure> {
        self.takes_optional(params, &[])
    }

    /// Like [`Self::takes`], where the `optional` ones may be left off the end.
    pub fn takes_optional(
        &self,
        needed: &[Param],
        optional: &[Param],
    ) -> Result<Signature, Failure> {
        let (least, most) = (needed.len(), needed.len() + optional.len());
        match self.arguments.len() {
            count if (least..=most).contains(&count) => self.fit(needed.iter().chain(optional)),
            _ if least == most => Err(self.wrong_count(least)),
            _ => Err(self.wrong_count(format!("{least} to {most}"))),
        }
    }

    /// Like [`Self::takes`], with any number of `more` at the end.
    pub fn takes_many(&self, needed: &[Param], more: Param) -> Result<Signature, Failure> {
        if self.arguments.len() < needed.len() {
            return Err(self.wrong_count(format!("at least {}", needed.len())));
        }
        self.fit(needed.iter().chain(std::iter::repeat(&more)))
    }

    fn wrong_count(&self, expected: impl Display) -> Failure {
        Failure::new(format!("expected {expected} argument(s), found {}", self.arguments.len()))
    }

    fn fit<'p>(&self, params: impl Iterator<Item = &'p Param>) -> Result<Signature, Failure> {
        let wants = self.types().zip(params).zip(1..).map(|((given, param), place)| {
            param.fit(given).map_err(|expected| {
                Failure::new(format!("argument {place} must be {expected}, but it's {given}"))
            })
        });
        Ok(Signature { wants: wants.collect::<Result<_, _>>()?, sees_nulls: false })
    }

    /// The arguments' types.
    pub fn types(&self) -> impl Iterator<Item = &'a DataType> + Clone + use<'a> {
        self.arguments.iter().map(|argument| &argument.data_type)
    }

    /// The argument at `index`, if it's a constant string.
    pub fn constant_text(&self, index: usize) -> Option<&'a str> {
        self.arguments.get(index)?.constant.as_ref()?.as_string_opt::<i32>()?.iter().next()?
    }

    /// The argument at `index`, if it's a constant integer.
    pub fn constant_int(&self, index: usize) -> Option<i64> {
        let argument = self.arguments.get(index)?;
        let constant = argument.constant.as_ref().filter(|array| !array.is_empty())?;
        match ColumnView::new(constant, &argument.data_type).ok()?.get(0) {
            Value::Int(number) => Some(number),
            _ => None,
        }
    }

    /// What the keyword at `index` stands for, or the first choice if there is no such argument.
    pub fn keyword<T: Copy>(&self, index: usize, choices: &[(&str, T)]) -> Result<T, Failure> {
        let word = self.constant_text(index).unwrap_or("a value that isn't constant");
        let is_given = index < self.arguments.len();
        let found = choices.iter().find(|(name, _)| !is_given || name.eq_ignore_ascii_case(word));
        found.map(|(_, meaning)| *meaning).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            Failure::new(format!("expected one of {}, found {word}", names.join(", ")))
        })
    }
}

/// A call whose arguments fit. Give it a result type and a body to get a [`Bound`].
#[derive(Debug, Clone)]
pub struct Signature {
    /// The types that the arguments will be cast to.
    pub wants: Vec<DataType>,
    sees_nulls: bool,
}

impl Signature {
    /// Runs the body for rows that have a NULL argument too. Otherwise they give NULL.
    pub fn sees_nulls(self) -> Self {
        Self { sees_nulls: true, ..self }
    }

    /// A body that runs for each row, and adds exactly one value to its [`Output`] or fails.
    pub fn rows(
        self,
        returns: DataType,
        body: impl Fn(Row<'_>, &mut Output) -> Result<(), Failure> + Send + Sync + 'static,
    ) -> Bound {
        self.rows_with(returns, move |(): &mut (), row, out| body(row, out))
    }

    /// Like [`Self::rows`], with scratch space that the rows of one batch share.
    pub fn rows_with<S: Default>(
        self,
        returns: DataType,
        body: impl Fn(&mut S, Row<'_>, &mut Output) -> Result<(), Failure> + Send + Sync + 'static,
    ) -> Bound {
        let (types, sees_nulls) = (self.wants.clone(), self.sees_nulls);
        let kernel = RowKernel { types, sees_nulls, returns: returns.clone() };
        self.columns(returns, move |operands, rows| {
            let mut scratch = S::default();
            kernel.run(operands, rows, &mut |row, out| body(&mut scratch, row, out))
        })
    }

    /// A body that runs on whole Arrow columns; see [`Kernel`](super::Kernel).
    pub fn columns(
        self,
        returns: DataType,
        body: impl Fn(&[Operand], usize) -> Result<Outcome> + Send + Sync + 'static,
    ) -> Bound {
        Bound::new(returns, self.wants, Arc::new(body))
    }
}
