//! Calls, whose keywords become the plain arguments that [`crate::functions`] lists.

use connector_core::DataType;

use super::ast::{Expr, ExprKind, Literal, Name};
use super::expression::Level;
use super::lexer::Kind;
use super::parser::Parser;
use crate::script::{Checked, Mistake};

const AGGREGATES: &str = "ARRAY_AGG AVG COLLECT COUNT FIRST_VALUE JSON_ARRAYAGG JSON_OBJECTAGG \
    LAST_VALUE LISTAGG MAX MIN PERCENTILE STDDEV STDDEV_POP STDDEV_SAMP SUM SUM0 VARIANCE VAR_POP \
    VAR_SAMP";
const OVER: &str = "CUME_DIST DENSE_RANK LAG LEAD NTILE PERCENT_RANK RANK ROW_NUMBER";
const WINDOWS: &str = "HOP HOP_END HOP_PROCTIME HOP_ROWTIME HOP_START SESSION SESSION_END \
    SESSION_PROCTIME SESSION_ROWTIME SESSION_START TUMBLE TUMBLE_END TUMBLE_PROCTIME \
    TUMBLE_ROWTIME TUMBLE_START";

type Arguments = Checked<Vec<Expr>>;

impl Parser<'_> {
    pub(super) fn call(&mut self, function: &Name) -> Checked<ExprKind> {
        let name = function.text.to_uppercase();
        for (kind, names) in [("aggregate", AGGREGATES), ("window", OVER), ("window", WINDOWS)] {
            if names.split_whitespace().any(|stateful| stateful == name) {
                return Err(Mistake::stateful(function.at, format!("the {kind} function {name}")));
            }
        }
        self.expect("(")?;
        let call = match name.as_str() {
            "CAST" | "TRY_CAST" => self.cast(name == "TRY_CAST")?,
            _ => {
                let arguments = self.arguments(&name)?;
                ExprKind::Call(name, arguments)
            }
        };
        self.expect(")")?;
        if self.sees("OVER") {
            return Err(Mistake::stateful(self.at(), "OVER"));
        }
        Ok(call)
    }

    fn cast(&mut self, or_null: bool) -> Checked<ExprKind> {
        let operand = self.expression()?.into();
        self.expect("AS")?;
        let to = self.data_type()?;
        self.eat_any(&["NOT NULL", "NULL"]);
        Ok(ExprKind::Cast { operand, to, or_null })
    }

    fn arguments(&mut self, function: &str) -> Arguments {
        match function {
            "JSON_OBJECT" => self.json_members("NULL", Self::json_entry),
            "JSON_ARRAY" => self.json_members("ABSENT", |parser| Ok(vec![parser.expression()?])),
            _ if self.sees(")") => Ok(Vec::new()),
            "SUBSTRING" | "SUBSTR" => self.separated(Level::Any, &["FROM", "FOR"]),
            "POSITION" => self.separated(Level::Match, &["IN", "FROM"]),
            "OVERLAY" => self.separated(Level::Any, &["PLACING", "FROM", "FOR"]),
            "TRIM" => self.trim(),
            "EXTRACT" => self.unit_first("FROM"),
            "TIMESTAMPADD" | "TIMESTAMPDIFF" => self.unit_first(","),
            "FLOOR" | "CEIL" | "CEILING" => self.rounding(),
            "JSON_VALUE" => self.json_value(),
            "JSON_QUERY" => self.json_query(),
            "JSON_EXISTS" => self.json_exists(),
            _ => self.list(Self::expression),
        }
    }

    /// Arguments with `keywords`, or commas, between them.
    fn separated(&mut self, level: Level, keywords: &[&str]) -> Arguments {
        let mut arguments = vec![self.tighter_than(level)?];
        for keyword in keywords {
            if !self.eat(keyword) && !self.eat(",") {
                break;
            }
            arguments.push(self.expression()?);
        }
        Ok(arguments)
    }

    fn trim(&mut self) -> Arguments {
        let at = self.at();
        let side = self.eat_any(&["BOTH", "LEADING", "TRAILING"]);
        let first = (!self.sees("FROM")).then(|| self.expression()).transpose()?;
        let (text, characters) = match first {
            Some(text) if !self.sees("FROM") => (text, None),
            characters => {
                self.take();
                (self.expression()?, characters)
            }
        };
        let characters = characters.unwrap_or_else(|| Expr::text(at, " "));
        Ok(vec![text, characters, Expr::text(at, side.unwrap_or("BOTH"))])
    }

    fn unit(&mut self) -> Checked<Expr> {
        match self.kind() {
            Kind::Word => Ok(Expr::text(self.at(), self.take().to_uppercase())),
            _ => Err(self.expected("a unit of time, such as DAY")),
        }
    }

    fn unit_first(&mut self, separator: &str) -> Arguments {
        let mut arguments = vec![self.unit()?];
        self.expect(separator)?;
        arguments.extend(self.list(Self::expression)?);
        Ok(arguments)
    }

    fn rounding(&mut self) -> Arguments {
        let mut arguments = vec![self.expression()?];
        if self.eat("TO") {
            arguments.push(self.unit()?);
        }
        Ok(arguments)
    }

    fn keyword(&self, word: &str) -> Expr {
        Expr::text(self.at(), word)
    }

    fn null(&self, data_type: DataType) -> Expr {
        let operand = Expr { at: self.at(), kind: ExprKind::Literal(Literal::Null) }.into();
        Expr { at: self.at(), kind: ExprKind::Cast { operand, to: data_type, or_null: false } }
    }

    /// A NULL of the type after `RETURNING`.
    fn returning(&mut self) -> Checked<Expr> {
        let data_type = if self.eat("RETURNING") { self.data_type()? } else { DataType::STRING };
        Ok(self.null(data_type))
    }

    /// What happens `ON EMPTY` and `ON ERROR`, each with its value if it's `DEFAULT`.
    fn json_fallbacks(&mut self, choices: &[&'static str]) -> Checked<[[Expr; 2]; 2]> {
        let mut fallbacks = [(); 2].map(|()| [self.keyword("NULL"), self.null(DataType::Null)]);
        while let Some(choice) = self.eat_any(choices) {
            let value = match choice {
                "DEFAULT" => self.expression()?,
                _ => self.null(DataType::Null),
            };
            let on_error = self.expect_any(&["ON EMPTY", "ON ERROR"])? == "ON ERROR";
            fallbacks[usize::from(on_error)] = [self.keyword(choice), value];
        }
        Ok(fallbacks)
    }

    fn json_and_path(&mut self) -> Arguments {
        let json = self.expression()?;
        self.expect(",")?;
        Ok(vec![json, self.expression()?])
    }

    fn json_value(&mut self) -> Arguments {
        let mut arguments = self.json_and_path()?;
        arguments.push(self.returning()?);
        arguments.extend(self.json_fallbacks(&["NULL", "ERROR", "DEFAULT"])?.into_iter().flatten());
        Ok(arguments)
    }

    fn json_query(&mut self) -> Arguments {
        let mut arguments = self.json_and_path()?;
        let returning = self.returning()?;
        let mut wrapper = "WITHOUT";
        if let Some(with) = self.eat_any(&["WITH", "WITHOUT"]) {
            if with == "WITH" {
                wrapper =
                    self.eat_any(&["CONDITIONAL", "UNCONDITIONAL"]).unwrap_or("UNCONDITIONAL");
            }
            self.expect_any(&["ARRAY WRAPPER", "WRAPPER"])?;
        }
        arguments.push(self.keyword(wrapper));
        let [[on_empty, _], [on_error, _]] =
            self.json_fallbacks(&["NULL", "ERROR", "EMPTY ARRAY", "EMPTY OBJECT"])?;
        arguments.extend([on_empty, on_error, returning]);
        Ok(arguments)
    }

    fn json_exists(&mut self) -> Arguments {
        let mut arguments = self.json_and_path()?;
        if let Some(on_error) = self.eat_any(&["TRUE", "FALSE", "UNKNOWN", "ERROR"]) {
            self.expect("ON ERROR")?;
            arguments.push(self.keyword(on_error));
        }
        Ok(arguments)
    }

    fn json_entry(&mut self) -> Arguments {
        if !self.sees("KEY VALUE") {
            self.eat("KEY");
        }
        let key = self.expression()?;
        self.expect_any(&["VALUE", ":", ","])?;
        Ok(vec![key, self.expression()?])
    }

    fn json_members(&mut self, default: &str, member: fn(&mut Self) -> Arguments) -> Arguments {
        const ON_NULL: &[&str] = &["NULL ON NULL", "ABSENT ON NULL"];
        let is_empty = self.sees(")") || self.sees_any(ON_NULL).is_some();
        let members = if is_empty { Vec::new() } else { self.list(member)? };
        let on_null = self.eat_any(ON_NULL).and_then(|words| words.strip_suffix(" ON NULL"));
        let mut arguments = vec![self.keyword(on_null.unwrap_or(default))];
        arguments.extend(members.into_iter().flatten());
        Ok(arguments)
    }
}
