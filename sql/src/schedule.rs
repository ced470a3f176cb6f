//! Which statements can share a job.

use connector_core::Source;
use connector_core::source::Overlap;

use crate::catalog::Hinted;
use crate::session::Task;

/// What a task reads and writes, as its connectors say.
pub(crate) struct Uses {
    /// A source that can't be built is left out.
    pub reads: Vec<(Hinted, Box<dyn Source>)>,
    /// The table and its destinations. `None` is the terminal.
    pub writes: Option<(Hinted, Vec<String>)>,
    pub ends: bool,
}

impl Uses {
    fn reads_output_of(&self, other: &Self) -> bool {
        let Some((written, places)) = &other.writes else { return false };
        self.reads.iter().any(|(table, source)| {
            table.is_same_table(written)
                || places.iter().any(|place| source.would_read(place) != Overlap::None)
        })
    }

    /// Two tables at once on the terminal would be unreadable.
    fn must_follow(&self, earlier: &Self) -> bool {
        self.reads_output_of(earlier) || self.writes.is_none() && earlier.writes.is_none()
    }
}

/// The tasks that need an earlier one to have written all of its rows.
pub(crate) fn dependents<'a>(tasks: &'a [Task], uses: &[Uses]) -> impl Iterator<Item = &'a Task> {
    let all = move || tasks.iter().zip(uses);
    let waits = move |(task, own): &(&Task, &Uses)| {
        all().any(|(it, other)| {
            it.statement < task.statement && other.ends && own.reads_output_of(other)
        })
    };
    all().filter(waits).map(|(task, _)| task)
}

/// Groups `tasks` into jobs. A task is in the last job, unless it ends and a later one needs what
/// it writes.
pub(crate) fn jobs(tasks: Vec<Task>, uses: &[Uses]) -> Vec<Vec<Task>> {
    // For each task, how many jobs run after its own.
    let mut leads = vec![0; tasks.len()];
    for earlier in (0..tasks.len()).rev() {
        let others = (earlier + 1..tasks.len()).map(|later| {
            let is_set = tasks[earlier].statement == tasks[later].statement;
            match (&uses[earlier], &uses[later]) {
                (earlier, other) if !is_set && other.must_follow(earlier) => leads[later] + 1,
                // It mustn't see what is written after it in the script.
                (earlier, other) if earlier.reads_output_of(other) => leads[later],
                _ => 0,
            }
        });
        leads[earlier] = others.max().filter(|_| uses[earlier].ends).unwrap_or(0);
    }
    let mut jobs: Vec<Vec<Task>> = Vec::new();
    jobs.resize_with(leads.iter().max().map_or(0, |most| most + 1), Vec::new);
    tasks.into_iter().zip(leads).for_each(|(task, lead)| jobs[lead].push(task));
    jobs.reverse();
    jobs
}
