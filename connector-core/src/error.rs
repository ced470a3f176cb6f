use std::fmt::{self, Display};
use std::io;

/// A result whose error defaults to [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a job can't be built or can't go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The job's definition is wrong. Holds every problem that was found.
    #[error("{}", .0.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n"))]
    Invalid(Vec<Problem>),
    /// Input can't be read as the table describes it. A retry would meet it again.
    #[error("{0}")]
    Data(String),
    /// The operating system refused something.
    #[error("{context}: {source}")]
    Io {
        /// What was being done.
        context: String,
        /// What the system said.
        source: io::Error,
    },
    /// An outside system can't be reached at the moment.
    #[error("{0}")]
    Unavailable(String),
    /// Anything else that a retry won't mend.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// A mistake in the job that no single option is to blame for.
    pub fn invalid(message: impl Display) -> Self {
        Self::Invalid(vec![Problem::new(message)])
    }

    /// A mistake in the option `key`. The message should name the key.
    pub fn option(key: &str, message: impl Display) -> Self {
        Self::Invalid(vec![Problem::at(key, message)])
    }

    /// See [`Error::Data`].
    pub fn data(message: impl Display) -> Self {
        Self::Data(message.to_string())
    }

    /// See [`Error::Unavailable`].
    pub fn unavailable(message: impl Display) -> Self {
        Self::Unavailable(message.to_string())
    }

    /// See [`Error::Failed`].
    pub fn failed(message: impl Display) -> Self {
        Self::Failed(message.to_string())
    }

    /// `Ok` if there are no problems, else all of them as one error.
    pub fn if_any(problems: Vec<Problem>) -> Result<()> {
        if problems.is_empty() { Ok(()) } else { Err(Self::Invalid(problems)) }
    }

    /// This error as a list of problems, to be reported with others.
    pub fn into_problems(self) -> Vec<Problem> {
        match self {
            Self::Invalid(problems) => problems,
            other => vec![Problem::new(other)],
        }
    }

    /// Whether running the same job again, unchanged, can succeed.
    pub fn is_retryable(&self) -> bool {
        use io::ErrorKind::{InvalidData, InvalidInput, NotFound, PermissionDenied};
        match self {
            Self::Unavailable(_) => true,
            Self::Io { source, .. } => {
                !matches!(source.kind(), NotFound | PermissionDenied | InvalidData | InvalidInput)
            }
            _ => false,
        }
    }

    /// Says where the error happened: `place: message`.
    pub fn within(self, place: impl Display) -> Self {
        let placed = |message: &str| format!("{place}: {message}");
        match self {
            Self::Invalid(mut problems) => {
                problems.iter_mut().for_each(|problem| problem.message = placed(&problem.message));
                Self::Invalid(problems)
            }
            Self::Data(message) => Self::Data(placed(&message)),
            Self::Io { context, source } => Self::Io { context: placed(&context), source },
            Self::Unavailable(message) => Self::Unavailable(placed(&message)),
            Self::Failed(message) => Self::Failed(placed(&message)),
        }
    }
}

impl From<arrow_schema::ArrowError> for Error {
    fn from(error: arrow_schema::ArrowError) -> Self {
        Self::failed(error)
    }
}

/// One mistake in a job's definition.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// The table that has the mistake.
    pub table: Option<String>,
    /// The option to blame, spelt as in the table's own options, so that it can be pointed at.
    pub key: Option<String>,
    /// What is wrong.
    pub message: String,
}

impl Problem {
    /// A problem that belongs to no option.
    pub fn new(message: impl Display) -> Self {
        Self { table: None, key: None, message: message.to_string() }
    }

    /// A problem with the option `key`.
    pub fn at(key: &str, message: impl Display) -> Self {
        Self { key: Some(key.to_owned()), ..Self::new(message) }
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.table {
            Some(table) => write!(f, "table `{table}`: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

/// Turns an I/O error into an [`Error`] that says what was being done.
pub trait IoContext<T> {
    /// `file.read(..).context(|| format!("can't read {path}"))?`
    fn context<C: Display>(self, context: impl FnOnce() -> C) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn context<C: Display>(self, context: impl FnOnce() -> C) -> Result<T> {
        self.map_err(|source| Error::Io { context: context().to_string(), source })
    }
}
