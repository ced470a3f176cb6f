//! Queries.

use super::ast::{
    Alias, Expr, ExprKind, Limit, Name, Query, Select, SelectItem, Term, Unnest, View,
};
use super::lexer::Kind;
use super::parser::Parser;
use crate::script::{Checked, Mistake};

const STATEFUL_CLAUSES: &[&str] = &[
    "EXCEPT",
    "GROUP BY",
    "HAVING",
    "INTERSECT",
    "MATCH_RECOGNIZE",
    "MINUS",
    "ORDER BY",
    "QUALIFY",
    "WINDOW",
];
const INNER_JOINS: &[&str] = &["JOIN", "INNER JOIN"];
const LEFT_JOINS: &[&str] = &["LEFT JOIN", "LEFT OUTER JOIN"];

impl Parser<'_> {
    pub(super) fn sees_query(&self) -> bool {
        self.sees_any(&["SELECT", "WITH", "VALUES", "TABLE"]).is_some()
    }

    pub(super) fn query(&mut self) -> Checked<Query> {
        self.nested(|parser| {
            let at = parser.at();
            parser.refuse_any(&["WITH RECURSIVE"])?;
            let with = if parser.eat("WITH") { parser.list(Self::with_item)? } else { Vec::new() };
            let mut terms = vec![(parser.at(), parser.term()?)];
            while parser.eat("UNION ALL") {
                terms.push((parser.at(), parser.term()?));
            }
            Ok(Query { at, with, terms, limit: parser.query_end()? })
        })
    }

    fn with_item(&mut self) -> Checked<(Name, View)> {
        let (name, columns) = (self.name()?, self.optional_names()?);
        self.expect("AS")?;
        Ok((name, View { columns, query: self.subquery()? }))
    }

    fn subquery(&mut self) -> Checked<Query> {
        self.expect("(")?;
        let query = self.query()?;
        self.expect(")")?;
        Ok(query)
    }

    fn query_end(&mut self) -> Checked<Option<Limit>> {
        let at = self.at();
        if self.sees("UNION") {
            return Err(Mistake::stateful(at, "UNION without ALL"));
        }
        if let Some(clause) = self.sees_any(STATEFUL_CLAUSES) {
            return Err(Mistake::stateful(at, clause));
        }
        let mut limit = None;
        if self.eat("LIMIT") && !self.eat("ALL") {
            limit = Some(Limit { rows: self.whole_number()?, at });
        } else if self.eat_any(&["FETCH FIRST", "FETCH NEXT"]).is_some() {
            let rows = if *self.kind() == Kind::Number { self.whole_number()? } else { 1 };
            self.expect_any(&["ROWS ONLY", "ROW ONLY"])?;
            limit = Some(Limit { rows, at });
        }
        self.refuse_any(&["OFFSET"])?;
        Ok(limit)
    }

    fn term(&mut self) -> Checked<Term> {
        if self.eat("SELECT") {
            Ok(Term::Select(self.select()?))
        } else if self.eat("VALUES") {
            Ok(Term::Values(self.list(Self::values_row)?))
        } else if self.eat("TABLE") {
            Ok(Term::Table(self.table_use()?))
        } else if self.sees("(") {
            Ok(Term::Nested(self.subquery()?.into()))
        } else {
            Err(self.expected("SELECT, VALUES or WITH"))
        }
    }

    fn values_row(&mut self) -> Checked<Vec<Expr>> {
        match self.eat("ROW") || self.sees("(") {
            true => self.enclosed(Self::expression),
            false => Ok(vec![self.expression()?]),
        }
    }

    fn select(&mut self) -> Checked<Box<Select>> {
        if self.sees("DISTINCT") {
            return Err(Mistake::stateful(self.at(), "SELECT DISTINCT"));
        }
        self.eat("ALL");
        let items = self.list(Self::select_item)?;
        let mut select = Box::new(Select { items, from: None, unnests: Vec::new(), filter: None });
        if self.eat("FROM") {
            match self.eat_unnest() {
                true => select.unnests.push(self.unnest(false)?),
                false => select.from = Some((self.table_or_subquery()?, self.table_alias()?)),
            }
            self.joins(&mut select.unnests)?;
        }
        if self.eat("WHERE") {
            select.filter = Some(self.expression()?);
        }
        Ok(select)
    }

    fn select_item(&mut self) -> Checked<SelectItem> {
        let at = self.at();
        if self.eat("*") {
            return Ok(SelectItem::All { at, qualifier: Vec::new() });
        }
        match self.expression()? {
            Expr { kind: ExprKind::Path(qualifier), .. } if self.eat(". *") => {
                Ok(SelectItem::All { at, qualifier })
            }
            expr => Ok(SelectItem::One(expr, self.alias()?)),
        }
    }

    fn alias(&mut self) -> Checked<Option<Name>> {
        let is_clause = self.sees("OFFSET") && *self.kind_ahead(1) == Kind::Number;
        (self.eat("AS") || self.sees_plain_name() && !is_clause).then(|| self.name()).transpose()
    }

    fn table_alias(&mut self) -> Checked<Option<Alias>> {
        self.refuse_any(&["TABLESAMPLE", "FOR SYSTEM_TIME"])?;
        let Some(name) = self.alias()? else { return Ok(None) };
        Ok(Some(Alias { name, columns: self.optional_names()? }))
    }

    fn table_or_subquery(&mut self) -> Checked<Term> {
        self.refuse_table_function()?;
        match self.sees("(") {
            true => Ok(Term::Nested(self.subquery()?.into())),
            false => Ok(Term::Table(self.table_use()?)),
        }
    }

    fn refuse_table_function(&mut self) -> Checked<()> {
        let wrapped = self.eat_any(&["LATERAL TABLE (", "TABLE ("]).is_some();
        if !(wrapped || self.sees_plain_name() && self.sees_ahead(1, "(")) {
            return Ok(());
        }
        Err(match self.sees_any(&["TUMBLE", "HOP", "CUMULATE", "SESSION"]) {
            Some(window) => Mistake::stateful(self.at(), format!("the window {window}")),
            None => {
                let function = self.name()?;
                Mistake::unsupported(function.at, format!("the table function {}", function.text))
            }
        })
    }

    /// Only joins with `UNNEST` need no state.
    fn joins(&mut self, unnests: &mut Vec<Unnest>) -> Checked<()> {
        loop {
            let at = self.at();
            let outer = self.eat_any(LEFT_JOINS).is_some();
            let has_condition = outer || self.eat_any(INNER_JOINS).is_some();
            if !has_condition && self.eat_any(&[",", "CROSS JOIN"]).is_none() {
                return match self.sees_any(&["RIGHT", "FULL", "NATURAL"]) {
                    Some(kind) => Err(Mistake::stateful(at, format!("a {kind} JOIN"))),
                    None => Ok(()),
                };
            }
            if !self.eat_unnest() {
                self.refuse_table_function()?;
                return Err(Mistake::stateful(at, "a JOIN with another table"));
            }
            let mut unnest = self.unnest(outer)?;
            if outer && self.eat_any(&["ON TRUE", "ON 1 = 1"]).is_none() {
                return Err(self.expected("`ON TRUE`, the only condition of a LEFT JOIN UNNEST"));
            } else if has_condition && !outer {
                self.expect("ON")?;
                unnest.condition = Some(self.expression()?);
            }
            unnests.push(unnest);
        }
    }

    fn eat_unnest(&mut self) -> bool {
        self.eat_any(&["UNNEST (", "LATERAL UNNEST ("]).is_some()
    }

    fn unnest(&mut self, outer: bool) -> Checked<Unnest> {
        let collection = self.expression()?;
        self.expect(")")?;
        let ordinality = self.eat("WITH ORDINALITY");
        Ok(Unnest { collection, ordinality, outer, alias: self.table_alias()?, condition: None })
    }
}
