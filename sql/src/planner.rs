//! The way in.

use connector_core::{Error, Options, Problem, Result};
use runtime::{Job, Settings};

use crate::assemble::Assembler;
use crate::functions::Functions;
use crate::script::Script;
use crate::session::{MAX_PROBLEMS, Session};
use crate::syntax::{self, ast::Statement};
use crate::variables::Lookup;

const MAX_SCRIPT_BYTES: usize = 1 << 20;

/// Turns scripts into jobs. Planning opens no file or socket.
///
/// Every error is an [`Error::Invalid`] with all the problems that were found. Each quotes its
/// line, without the values of options.
pub struct Planner {
    settings: Settings,
    variables: Box<Lookup>,
    script_name: String,
}

impl Planner {
    /// A planner whose `settings` win over a script's `SET`.
    pub fn new(settings: Settings) -> Self {
        Self { settings, variables: Box::new(|_| None), script_name: "the script".into() }
    }

    /// Gives the values of `${NAME}` in options and `SET`. A name that has none is an error, but
    /// only in a table that is used. Without this, no name has one.
    pub fn variables(
        self,
        lookup: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Self { variables: Box::new(lookup), ..self }
    }

    /// What messages call the script.
    pub fn script_name(self, name: &str) -> Self {
        Self { script_name: name.into(), ..self }
    }

    /// The jobs of `script`, to be run one after another.
    ///
    /// Normally there is one, which reads each table once for all INSERTs. An INSERT that ends
    /// gets an earlier job if a later statement reads what it writes.
    pub fn plan(&self, script: &str) -> Result<Vec<Job>> {
        let mut script = open(&self.script_name, script)?;
        let statements = syntax::statements(&mut script);
        let statements = statements.map_err(|it| Error::Invalid(vec![script.explain(it)]))?;
        let functions = Functions::linked()?;
        let mut session = Session::new(&self.settings, &functions, &*self.variables);
        session.run(&statements);
        if let Some(Statement::Set(key, _)) = statements.last() {
            tracing::warn!("the SET of `{key}` has no effect, as no statement comes after it");
        }

        let mut assembler = Assembler::new(&*self.variables);
        let jobs = assembler.jobs(session.tasks);
        let mut problems = assembler.problems;
        problems.extend(session.mistakes.into_iter().map(|it| (Problem::new(it.message), it.at)));
        problems.sort_by(|(a, a_at), (b, b_at)| (a_at, &a.message).cmp(&(b_at, &b.message)));
        problems.dedup();
        let is_cut = problems.len() > MAX_PROBLEMS;
        let shown = problems.into_iter().take(MAX_PROBLEMS).map(|(it, at)| script.point(it, at));
        let more = is_cut.then(|| Problem::new("there are more problems than these"));
        Error::if_any(shown.chain(more).collect())?;
        if jobs.is_empty() {
            let name = script.name;
            return Err(Error::invalid(format!(
                "{name} has no INSERT or SELECT, so there is nothing to run"
            )));
        }
        Ok(jobs)
    }

    /// A job that copies a table called `source` to one called `sink`.
    ///
    /// `schema` is the inside of a `CREATE TABLE (...)`. The sink gets every column, metadata and
    /// computed ones too, as an ordinary one, and the same primary key.
    pub fn plan_copy(&self, schema: &str, source: Options, sink: Options) -> Result<Job> {
        let mut script = open("the schema", schema)?;
        let functions = Functions::linked()?;
        let mut session = Session::new(&self.settings, &functions, &*self.variables);
        syntax::table_elements(&mut script)
            .and_then(|table| session.copy(table, &source, &sink))
            .map_err(|mistake| Error::Invalid(vec![script.explain(mistake)]))?;

        let mut assembler = Assembler::new(&*self.variables);
        let job = assembler.jobs(session.tasks).pop();
        let problems = assembler.problems.into_iter().map(|(problem, _)| problem);
        let problems: Vec<_> = problems.collect();
        job.filter(|_| problems.is_empty()).ok_or(Error::Invalid(problems))
    }
}

fn open<'a>(name: &'a str, text: &'a str) -> Result<Script<'a>> {
    if text.len() > MAX_SCRIPT_BYTES {
        return Err(Error::invalid(format!(
            "{name} is larger than {} MiB",
            MAX_SCRIPT_BYTES >> 20
        )));
    }
    Ok(Script { name, text: text.trim_start_matches('\u{feff}'), hidden: Vec::new() })
}
