use connector_core::shard::Peers;
use connector_core::{Error, Options, Result, Shard};

use crate::catalog::{Kind, Relation};
use crate::options::{LOWER_BOUND, PARTITION_COLUMN, PARTITION_COUNT, UPPER_BOUND};

/// One shard's run of the slices of `scan.partition.*`. The outer slices are open, so that
/// every row belongs to one shard.
#[derive(Debug, PartialEq)]
pub struct Share {
    column: String,
    from: Option<i128>,
    below: Option<i128>,
    /// How the table is cut, in words. It's the same for all shards.
    cut: String,
}

impl Share {
    pub fn new(options: &Options, shard: Shard) -> Result<Option<Self>> {
        let keys =
            [PARTITION_COLUMN.key(), PARTITION_COUNT.key(), LOWER_BOUND.key(), UPPER_BOUND.key()];
        let Some(given) = keys.iter().find(|key| options.text(key).is_some()) else {
            return Ok(None);
        };
        if let Some(missing) = keys.iter().find(|key| options.text(key).is_none()) {
            return Err(options.error(given, format!("needs `{}` too", options.full_key(missing))));
        }
        let lower = i128::from(options.get(&LOWER_BOUND)?);
        let upper = i128::from(options.get(&UPPER_BOUND)?);
        if lower > upper {
            return Err(options.error(LOWER_BOUND.key(), "must not be above the upper bound"));
        }
        let (slices, shards) =
            (i128::from(options.get(&PARTITION_COUNT)?), i128::from(shard.count()));
        let start = |index: u32| {
            let slice = i128::from(index) * slices / shards;
            (index > 0 && index < shard.count())
                .then(|| lower + (upper - lower + 1) * slice / slices)
        };
        let column = options.get(&PARTITION_COLUMN)?;
        let cut = format!("{slices} slices of `{column}` from {lower} to {upper}");
        Ok(Some(Self { column, from: start(shard.index()), below: start(shard.index() + 1), cut }))
    }

    /// Fails if another shard has cut the table differently, so that shares would overlap or part.
    pub async fn agree(&self, peers: &Peers) -> Result<()> {
        match peers.agree("cut", self.cut.clone()).await? {
            first if first == self.cut => Ok(()),
            first => Err(Error::failed(format!(
                "this shard divides the table into {}, but the first to start took {first}; all \
                 need the same `scan.partition.*` options",
                self.cut
            ))),
        }
    }

    /// The condition that picks its rows, unless they are all.
    pub fn filter(&self, relation: &Relation) -> Result<Option<String>, String> {
        let column = relation.column(&self.column)?;
        if !matches!(
            column.kind,
            Kind::Integer | Kind::Decimal(_) | Kind::Float(_) | Kind::Double(_)
        ) {
            let (key, name, actual) = (PARTITION_COLUMN.key(), &column.name, &column.type_name);
            return Err(format!("`{key}` must name a numeric column, and `{name}` is {actual}"));
        }
        let name = &column.sql;
        Ok(match (self.from, self.below) {
            (None, None) => None,
            (None, Some(below)) => Some(format!("({name} < {below} OR {name} IS NULL)")),
            (Some(from), None) => Some(format!("{name} >= {from}")),
            (Some(from), Some(below)) => Some(format!("{name} >= {from} AND {name} < {below}")),
        })
    }
}
