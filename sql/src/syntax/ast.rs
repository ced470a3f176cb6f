//! What a script says. Each `at` is a byte of the script, for messages.

use std::collections::BTreeMap;
use std::rc::Rc;

use connector_core::DataType;

#[derive(Debug, Clone)]
pub(crate) struct Name {
    pub text: String,
    pub at: usize,
}

/// The value of an option, and the place of its key.
#[derive(Clone)]
pub(crate) struct OptionValue {
    pub text: String,
    pub at: usize,
}

pub(crate) type OptionMap = BTreeMap<String, OptionValue>;

pub(crate) enum Statement {
    CreateTable(Create, Box<CreateTable>),
    CreateView(Create, View),
    Drop {
        name: Name,
        view: bool,
        temporary: bool,
        if_exists: bool,
    },
    Set(String, OptionValue),
    /// Of one key, or of all.
    Reset(Option<Name>),
    /// One INSERT, or those of a statement set.
    Inserts(Vec<Insert>),
    Select(Query),
}

pub(crate) struct Create {
    pub name: Name,
    pub temporary: bool,
    pub if_not_exists: bool,
}

pub(crate) struct CreateTable {
    pub table: TableDefinition,
    pub like: Option<Like>,
    /// The query of `CREATE TABLE ... AS`.
    pub query: Option<Query>,
}

#[derive(Clone, Default)]
pub(crate) struct TableDefinition {
    pub columns: Vec<Column>,
    pub primary_key: Vec<Name>,
    pub partition_keys: Vec<Name>,
    pub watermark: Option<(Name, Rc<Expr>)>,
    pub options: OptionMap,
}

#[derive(Clone)]
pub(crate) struct Column {
    pub name: Name,
    pub kind: ColumnKind,
}

#[derive(Clone)]
pub(crate) enum ColumnKind {
    Stored { data_type: DataType, nullable: bool, metadata: Option<Metadata> },
    Computed(Rc<Expr>),
}

#[derive(Clone)]
pub(crate) struct Metadata {
    pub key: String,
    pub is_virtual: bool,
}

pub(crate) struct Like {
    pub base: Name,
    pub rules: Vec<(Merge, Part)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Merge {
    Including,
    Excluding,
    Overwriting,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    All,
    Constraints,
    Distribution,
    Generated,
    Metadata,
    Options,
    Partitions,
    Watermarks,
}

/// A view, or one query of a `WITH`.
pub(crate) struct View {
    pub columns: Vec<Name>,
    pub query: Query,
}

pub(crate) struct Insert {
    pub table: TableUse,
    /// The constants of `PARTITION (day = '...')`.
    pub partition: Vec<(Name, Expr)>,
    pub columns: Vec<Name>,
    pub query: Query,
}

/// A table's name, with the options of its hint.
pub(crate) struct TableUse {
    pub name: Name,
    pub hints: OptionMap,
}

pub(crate) struct Query {
    pub at: usize,
    pub with: Vec<(Name, View)>,
    /// The operands of `UNION ALL`; at least one.
    pub terms: Vec<(usize, Term)>,
    pub limit: Option<Limit>,
}

#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pub rows: u64,
    pub at: usize,
}

pub(crate) enum Term {
    Select(Box<Select>),
    Values(Vec<Vec<Expr>>),
    Table(TableUse),
    Nested(Box<Query>),
}

pub(crate) struct Select {
    pub items: Vec<SelectItem>,
    pub from: Option<(Term, Option<Alias>)>,
    pub unnests: Vec<Unnest>,
    pub filter: Option<Expr>,
}

pub(crate) enum SelectItem {
    /// `*`, or `qualifier.*`.
    All {
        at: usize,
        qualifier: Vec<Name>,
    },
    One(Expr, Option<Name>),
}

pub(crate) struct Alias {
    pub name: Name,
    pub columns: Vec<Name>,
}

pub(crate) struct Unnest {
    pub collection: Expr,
    pub ordinality: bool,
    /// A `LEFT JOIN`, which keeps a row that has no items.
    pub outer: bool,
    pub alias: Option<Alias>,
    /// The `ON` of an inner join.
    pub condition: Option<Expr>,
}

pub(crate) struct Expr {
    pub at: usize,
    pub kind: ExprKind,
}

pub(crate) enum ExprKind {
    Literal(Literal),
    /// A column, with any table before it and any fields after it.
    Path(Vec<Name>),
    /// A function by its name in capitals, or a prefix operator.
    Call(String, Vec<Expr>),
    Cast {
        operand: Box<Expr>,
        to: DataType,
        or_null: bool,
    },
    Case {
        operand: Option<Box<Expr>>,
        branches: Vec<Branch>,
        otherwise: Option<Box<Expr>>,
    },
    /// Operators applied from left to right. It's flat, so a long chain needs no deep recursion.
    Chain(Box<Expr>, Vec<Link>),
}

/// The condition of a `WHEN`, or the values that it matches, and its `THEN`.
pub(crate) type Branch = (Vec<Expr>, Expr);

/// An operator whose first operand is everything before it in its chain.
pub(crate) struct Link {
    pub at: usize,
    pub operator: &'static str,
    pub negated: bool,
    pub operands: Vec<Expr>,
}

pub(crate) enum Literal {
    Null,
    Boolean(bool),
    Number(String),
    Text(String),
    Hex(String),
    /// `DATE '...'` and the like.
    Typed(DataType, String),
    /// `first` and `last` are its units.
    Interval {
        negated: bool,
        text: String,
        first: &'static str,
        last: &'static str,
    },
}

impl Expr {
    pub fn text(at: usize, text: impl Into<String>) -> Self {
        Self { at, kind: ExprKind::Literal(Literal::Text(text.into())) }
    }
}
