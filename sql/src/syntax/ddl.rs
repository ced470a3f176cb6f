//! `CREATE` and `DROP`.

use super::ast::{
    Column, ColumnKind, Create, CreateTable, Like, Merge, Metadata, Name, Part, Statement,
    TableDefinition, View,
};
use super::parser::Parser;
use crate::script::{Checked, Mistake};

const OTHER_OBJECTS: &[&str] = &[
    "CATALOG",
    "DATABASE",
    "FUNCTION",
    "SYSTEM FUNCTION",
    "MATERIALIZED TABLE",
    "MODEL",
    "OR REPLACE",
    "OR ALTER",
];
const MERGES: [(&str, Merge); 3] = [
    ("INCLUDING", Merge::Including),
    ("EXCLUDING", Merge::Excluding),
    ("OVERWRITING", Merge::Overwriting),
];
const PARTS: [(&str, Part); 8] = [
    ("ALL", Part::All),
    ("CONSTRAINTS", Part::Constraints),
    ("DISTRIBUTION", Part::Distribution),
    ("GENERATED", Part::Generated),
    ("METADATA", Part::Metadata),
    ("OPTIONS", Part::Options),
    ("PARTITIONS", Part::Partitions),
    ("WATERMARKS", Part::Watermarks),
];

impl Parser<'_> {
    /// After `verb`: whether the object is temporary, and whether it's a view.
    fn object_kind(&mut self, verb: &str) -> Checked<(bool, bool)> {
        let temporary = self.eat("TEMPORARY");
        if let Some(object) = self.sees_any(OTHER_OBJECTS) {
            return Err(Mistake::unsupported(self.at(), format!("{verb} {object}")));
        }
        Ok((temporary, self.expect_any(&["TABLE", "VIEW"])? == "VIEW"))
    }

    pub(super) fn drop_object(&mut self) -> Checked<Statement> {
        let (temporary, view) = self.object_kind("DROP")?;
        let if_exists = self.eat("IF EXISTS");
        Ok(Statement::Drop { name: self.object_name()?, view, temporary, if_exists })
    }

    pub(super) fn create(&mut self) -> Checked<Statement> {
        let (temporary, view) = self.object_kind("CREATE")?;
        let if_not_exists = self.eat("IF NOT EXISTS");
        let create = Create { name: self.object_name()?, temporary, if_not_exists };
        if !view {
            return Ok(Statement::CreateTable(create, self.create_table()?.into()));
        }
        let columns = self.optional_names()?;
        self.comment()?;
        self.expect("AS")?;
        Ok(Statement::CreateView(create, View { columns, query: self.query()? }))
    }

    fn create_table(&mut self) -> Checked<CreateTable> {
        let mut table = TableDefinition::default();
        if self.sees("(") {
            self.enclosed(|parser| parser.table_element(&mut table))?;
        }
        self.comment()?;
        self.refuse_any(&["DISTRIBUTED BY", "DISTRIBUTED INTO"])?;
        if self.eat("PARTITIONED BY") {
            table.partition_keys = self.enclosed(Self::name)?;
        }
        if self.eat("WITH") {
            self.options(&mut table.options)?;
        }
        let like = self.eat("LIKE").then(|| self.like()).transpose()?;
        let query = (like.is_none() && self.eat("AS")).then(|| self.query()).transpose()?;
        Ok(CreateTable { table, like, query })
    }

    fn comment(&mut self) -> Checked<()> {
        if self.eat("COMMENT") {
            self.string("a comment in single quotes")?;
        }
        Ok(())
    }

    pub(super) fn table_element(&mut self, table: &mut TableDefinition) -> Checked<()> {
        let at = self.at();
        if self.eat("WATERMARK FOR") {
            let column = self.name()?;
            if self.sees(".") {
                let nested = "a WATERMARK for a nested field isn't supported";
                return Err(Mistake::new(at, format!("{nested}; make it a computed column")));
            }
            self.expect("AS")?;
            return match table.watermark.replace((column, self.expression()?.into())) {
                Some(_) => Err(Mistake::new(at, "a table can have only one WATERMARK")),
                None => Ok(()),
            };
        }
        if self.sees_any(&["CONSTRAINT", "PRIMARY KEY", "UNIQUE ("]).is_some() {
            return self.primary_key(table, None);
        }
        let name = self.name()?;
        let kind = match self.eat("AS") {
            true => ColumnKind::Computed(self.expression()?.into()),
            false => self.stored_column(table, &name)?,
        };
        table.columns.push(Column { name, kind });
        self.comment()
    }

    fn stored_column(&mut self, table: &mut TableDefinition, name: &Name) -> Checked<ColumnKind> {
        let data_type = self.data_type()?;
        let nullable = self.eat("NULL") || !self.eat("NOT NULL");
        let mut metadata = None;
        if self.eat("METADATA") {
            let key = self.eat("FROM").then(|| self.string("a metadata key in single quotes"));
            let key = key.transpose()?.unwrap_or_else(|| name.text.clone());
            metadata = Some(Metadata { key, is_virtual: self.eat("VIRTUAL") });
        } else if self.sees_any(&["CONSTRAINT", "PRIMARY KEY", "UNIQUE"]).is_some() {
            self.primary_key(table, Some(name))?;
        }
        Ok(ColumnKind::Stored { data_type, nullable, metadata })
    }

    fn primary_key(&mut self, table: &mut TableDefinition, column: Option<&Name>) -> Checked<()> {
        if self.eat("CONSTRAINT") {
            self.name()?;
        }
        self.refuse_any(&["UNIQUE"])?;
        let at = self.at();
        self.expect("PRIMARY KEY")?;
        if !table.primary_key.is_empty() {
            return Err(Mistake::new(at, "a table can have only one PRIMARY KEY"));
        }
        table.primary_key = match column {
            Some(column) => vec![column.clone()],
            None => self.enclosed(Self::name)?,
        };
        match self.eat("NOT ENFORCED") {
            true => Ok(()),
            false => Err(Mistake::new(at, "a PRIMARY KEY must be declared NOT ENFORCED")),
        }
    }

    fn like(&mut self) -> Checked<Like> {
        let mut like = Like { base: self.object_name()?, rules: Vec::new() };
        if self.eat("(") {
            while !self.eat(")") {
                like.rules.push((self.choice(&MERGES)?, self.choice(&PARTS)?));
                self.eat(",");
            }
        }
        Ok(like)
    }

    fn choice<T: Copy>(&mut self, choices: &[(&'static str, T)]) -> Checked<T> {
        let chosen = choices.iter().find(|(word, _)| self.eat(word)).map(|(_, value)| *value);
        chosen.ok_or_else(|| {
            let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
            self.expected(&format!("one of {}", words.join(", ")))
        })
    }
}
