//! Runs through a script's statements, and notes what each INSERT and SELECT has to do.

use std::rc::Rc;

use connector_core::{DataType, EventTime, Options, Schema};
use runtime::Settings;

use crate::bind::{Binder, Flow, MAX_ROUTES, Origin, Relation};
use crate::catalog::{Catalog, Hinted, Object, Table};
use crate::functions::Functions;
use crate::script::{Checked, Mistake};
use crate::syntax::ast::{
    Column, ColumnKind, Create, CreateTable, Insert, Name, OptionMap, OptionValue, Query,
    Statement, TableDefinition,
};
use crate::variables::{self, Lookup};

/// How many problems are worth looking for, and showing.
pub(crate) const MAX_PROBLEMS: usize = 100;

/// Where a statement's rows go.
pub(crate) enum Target {
    Table(Hinted),
    Terminal(Schema),
}

/// One INSERT or SELECT.
pub(crate) struct Task {
    pub at: usize,
    /// Its statement's number, which the INSERTs of a statement set share.
    pub statement: usize,
    /// Those in force where it stands.
    pub settings: Settings,
    pub target: Target,
    /// Each with the event time of its origin.
    pub flows: Vec<(Flow, Option<EventTime>)>,
}

pub(crate) struct Session<'a> {
    functions: &'a Functions,
    variables: &'a Lookup,
    /// The settings from outside the script, which win over it.
    given: &'a Settings,
    /// What the script has set, with its variables filled in.
    set: Options,
    settings: Settings,
    catalog: Catalog<'a>,
    work: usize,
    routes: usize,
    statement: usize,
    pub tasks: Vec<Task>,
    pub mistakes: Vec<Mistake>,
}

impl<'a> Session<'a> {
    pub fn new(given: &'a Settings, functions: &'a Functions, variables: &'a Lookup) -> Self {
        Self {
            functions,
            variables,
            given,
            set: Options::default(),
            settings: given.clone(),
            catalog: Catalog::default(),
            work: 0,
            routes: 0,
            statement: 0,
            tasks: Vec::new(),
            mistakes: Vec::new(),
        }
    }

    /// Goes on after a mistake, unless later statements would only stumble over it.
    pub fn run(&mut self, statements: &'a [Statement]) {
        for statement in statements {
            self.statement += 1;
            if let Err(mistake) = self.execute(statement) {
                return self.mistakes.push(mistake);
            }
        }
    }

    fn execute(&mut self, statement: &'a Statement) -> Checked<()> {
        match statement {
            Statement::CreateTable(create, table) if self.catalog.is_free(create)? => {
                self.create_table(create, table)?;
            }
            Statement::CreateView(create, view) if self.catalog.is_free(create)? => {
                self.binder().view(view)?;
                self.catalog.add(create, Object::View(view));
            }
            Statement::CreateTable(..) | Statement::CreateView(..) => {}
            Statement::Drop { name, view, temporary, if_exists } => {
                self.catalog.remove(name, *view, *temporary, *if_exists)?;
            }
            Statement::Set(key, value) => self.attempt(|session| session.set(key, value))?,
            Statement::Reset(key) => self.attempt(|session| session.reset(key.as_ref()))?,
            Statement::Inserts(inserts) => {
                inserts.iter().try_for_each(|it| self.attempt(|session| session.insert(it)))?;
            }
            Statement::Select(query) => self.attempt(|session| session.select(query))?,
        }
        Ok(())
    }

    /// Does something that nothing later depends on.
    fn attempt(&mut self, action: impl FnOnce(&mut Self) -> Checked<()>) -> Checked<()> {
        match action(self) {
            Err(mistake) if self.is_hopeless() => Err(mistake),
            done => {
                self.mistakes.extend(done.err());
                Ok(())
            }
        }
    }

    fn is_hopeless(&mut self) -> bool {
        self.mistakes.len() >= MAX_PROBLEMS || self.routes > MAX_ROUTES || self.binder().is_spent()
    }

    fn binder(&mut self) -> Binder<'_> {
        Binder::new(
            &self.catalog,
            self.functions,
            &self.settings.environment().zone,
            &mut self.work,
        )
    }

    fn set(&mut self, key: &str, OptionValue { text, at }: &OptionValue) -> Checked<()> {
        let given = &self.given.environment().settings;
        let specs = self.given.specs();
        let spec = specs.iter().find(|spec| spec.matches(key) && !spec.key().contains('*'));
        if given.iter().any(|(given, _)| given == key || spec.is_some_and(|it| it.matches(given))) {
            tracing::info!("the script's SET of `{key}` is overridden from outside it");
            return Ok(());
        }
        let value = variables::fill(key, text, self.variables);
        let value = value.map_err(|problem| Mistake::new(*at, problem))?;
        let key = spec.map_or(key, |spec| spec.key());
        self.settings.set([(key, &value)]).map_err(|error| Mistake::new(*at, error))?;
        self.set.set(key, value);
        Ok(())
    }

    fn reset(&mut self, key: Option<&Name>) -> Checked<()> {
        self.settings = self.given.clone();
        let Some(Name { text, at }) = key else {
            self.set = Options::default();
            return Ok(());
        };
        let specs = self.given.specs();
        let spec = specs.iter().find(|spec| spec.matches(text));
        let spec = spec.ok_or_else(|| Mistake::new(*at, format!("unknown setting `{text}`")))?;
        self.set.remove(text).or_else(|| self.set.remove(spec.key()));
        self.settings.set(self.set.clone()).map_err(|error| Mistake::new(*at, error))
    }

    fn table(&mut self, name: &Name, definition: TableDefinition) -> Checked<Rc<Table>> {
        if definition.columns.is_empty() {
            return Err(Mistake::new(name.at, format!("the table `{}` has no columns", name.text)));
        }
        let table = Rc::new(Table::new(name.clone(), definition)?);
        self.binder().event_time(&table)?;
        Ok(table)
    }

    fn create_table(&mut self, create: &Create, own: &CreateTable) -> Checked<()> {
        let definition = match &own.like {
            Some(like) => self.catalog.inherit(&own.table, like)?,
            None => own.table.clone(),
        };
        let table = match &own.query {
            None => self.table(&create.name, definition)?,
            Some(query) => {
                let relation = self.binder().query(query)?;
                self.fill_new_table(&create.name, definition, relation)?
            }
        };
        self.catalog.add(create, Object::Table(table));
        Ok(())
    }

    /// Makes a table of its own columns and then the relation's, and writes the relation's rows to
    /// it. Declaring one of the relation's columns sets its type.
    fn fill_new_table(
        &mut self,
        name: &Name,
        mut definition: TableDefinition,
        relation: Relation,
    ) -> Checked<Rc<Table>> {
        let names: Vec<_> = relation.columns.iter().map(|column| column.name.clone()).collect();
        let mut given = Vec::new();
        for crate::bind::Column { name, value, .. } in &relation.columns {
            let declared = definition.columns.iter().position(|own| own.name.text == name.text);
            given.push(match (declared, value.data_type.clone()) {
                (Some(place), _) => definition.columns.remove(place),
                (None, DataType::Null) => {
                    return Err(Mistake::new(name.at, "this column has no type; CAST its NULL"));
                }
                (None, data_type) => Column {
                    name: name.clone(),
                    kind: ColumnKind::Stored { data_type, nullable: true, metadata: None },
                },
            });
        }
        definition.columns.append(&mut given);
        let table = self.table(name, definition)?;
        let flows = self.binder().write(relation, &table, &[], &names, name.at)?;
        self.add_task(Target::Table(Hinted::new(&table, &OptionMap::new())), flows, name.at)?;
        Ok(table)
    }

    fn select(&mut self, query: &Query) -> Checked<()> {
        let relation = self.binder().query(query)?;
        let (schema, flows) = self.binder().as_it_is(relation, query.at)?;
        self.add_task(Target::Terminal(schema), flows, query.at)
    }

    fn insert(&mut self, Insert { table, partition, columns, query }: &Insert) -> Checked<()> {
        let target = Hinted::new(self.catalog.table(&table.name)?, &table.hints);
        let (relation, at) = (self.binder().query(query)?, table.name.at);
        let flows = self.binder().write(relation, &target.table, partition, columns, at)?;
        self.add_task(Target::Table(target), flows, at)
    }

    /// Copies every column of a table called `source` to one called `sink`.
    pub fn copy(
        &mut self,
        mut source: TableDefinition,
        from: &Options,
        to: &Options,
    ) -> Checked<()> {
        let name = |text: &str| Name { text: text.into(), at: 0 };
        let options = |options: &Options| {
            let value = |text: &str| OptionValue { text: text.into(), at: 0 };
            options.iter().map(|(key, text)| (key.to_owned(), value(text))).collect()
        };
        let primary_key = source.primary_key.clone();
        let sink = TableDefinition { options: options(to), primary_key, ..Default::default() };
        source.options = options(from);
        let source = self.table(&name("source"), source)?;
        let relation = self.binder().scan(Hinted::new(&source, &OptionMap::new()), 0)?;
        self.fill_new_table(&name("sink"), sink, relation).map(drop)
    }

    fn add_task(&mut self, target: Target, flows: Vec<Flow>, at: usize) -> Checked<()> {
        self.routes += flows.len();
        if self.routes > MAX_ROUTES {
            let most =
                format!("a script may have at most {MAX_ROUTES} INSERTs and UNION ALL branches");
            return Err(Mistake::new(at, most));
        }
        let with_event_time = |flow: Flow| match &*flow.origin {
            Origin::Table(hinted) => self.binder().event_time(&hinted.table).map(|it| (flow, it)),
            Origin::Rows(_) => Ok((flow, None)),
        };
        let flows = flows.into_iter().map(with_event_time).collect::<Checked<_>>()?;
        let (statement, settings) = (self.statement, self.settings.clone());
        self.tasks.push(Task { at, statement, settings, target, flows });
        Ok(())
    }
}
