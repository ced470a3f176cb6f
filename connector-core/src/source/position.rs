use std::ops::Deref;
use std::sync::Arc;

use async_trait::async_trait;
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize};

use crate::{Error, Result, State};

/// How far a source had come after one chunk. Most are never saved, so make them cheap.
#[async_trait]
pub trait Progress: Send + Sync + 'static {
    /// What [`Start::Saved`](super::Start::Saved) needs to go on from here. It's called only after
    /// the chunk was decoded. Give it a version, and put no secret in it.
    fn save(&self) -> Result<State>;

    /// Everything up to here is published or safe in a checkpoint, and may be acknowledged.
    async fn committed(&self) -> Result<()>;

    /// The place in words, a line each, such as `topic t partition 0 at offset 7`. They go into the
    /// checkpoint for `runner status`, so keep them short and free of secrets.
    ///
    /// The default is the start of the saved state's JSON.
    fn describe(&self) -> Vec<String> {
        const MOST: usize = 200;
        let json = self.save().unwrap_or_default().to_string();
        let rest = if json.len() > MOST { "..." } else { "" };
        vec![format!("at {}{rest}", &json[..json.floor_char_boundary(MOST)])]
    }
}

/// A shared [`Progress`].
#[derive(Clone)]
pub struct Position(Arc<dyn Progress>);

impl Position {
    /// A position that saves `value`, for a source that acknowledges nothing.
    pub fn of(value: impl Serialize + Send + Sync + 'static) -> Self {
        Self::new(Plain(value))
    }

    /// Like [`Self::of`], with its own [`Progress::describe`].
    pub fn described<T>(value: T, describe: fn(&T) -> Vec<String>) -> Self
    where
        T: Serialize + Send + Sync + 'static,
    {
        Self::new(Described(Plain(value), describe))
    }

    /// A position with its own way to save and acknowledge.
    pub fn new(progress: impl Progress) -> Self {
        Self(Arc::new(progress))
    }
}

impl Deref for Position {
    type Target = dyn Progress;

    fn deref(&self) -> &dyn Progress {
        &*self.0
    }
}

struct Plain<T>(T);

#[async_trait]
impl<T: Serialize + Send + Sync + 'static> Progress for Plain<T> {
    fn save(&self) -> Result<State> {
        to_state(&self.0)
    }

    async fn committed(&self) -> Result<()> {
        Ok(())
    }
}

struct Described<T>(Plain<T>, fn(&T) -> Vec<String>);

#[async_trait]
impl<T: Serialize + Send + Sync + 'static> Progress for Described<T> {
    fn save(&self) -> Result<State> {
        self.0.save()
    }

    async fn committed(&self) -> Result<()> {
        self.0.committed().await
    }

    fn describe(&self) -> Vec<String> {
        (self.1)(&self.0.0)
    }
}

/// Turns a source's or a sink's own type into saved state.
pub fn to_state(value: &impl Serialize) -> Result<State> {
    serde_json::to_value(value)
        .map_err(|error| Error::failed(format!("can't save the state: {error}")))
}

/// Reads a saved counter that the job will add to: `#[serde(deserialize_with = "saved_count")]`.
/// One in the upper half of its range is refused, as no job counts that far and it could overflow.
pub fn saved_count<'de, D: Deserializer<'de>, T>(deserializer: D) -> Result<T, D::Error>
where
    T: Deserialize<'de> + Copy + Into<u64>,
{
    let count = T::deserialize(deserializer)?;
    match count.into() >> (8 * size_of::<T>() - 1) {
        0 => Ok(count),
        _ => Err(de::Error::custom(format!("no job can have counted to {}", count.into()))),
    }
}

/// Reads back what [`to_state`] made.
pub fn from_state<T: DeserializeOwned>(state: &State) -> Result<T> {
    T::deserialize(state)
        .map_err(|error| Error::failed(format!("the saved state doesn't fit this table: {error}")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::format::Cursor;

    #[test]
    fn a_counter_that_could_overflow_is_refused() {
        let read = |lines: u64| {
            from_state::<Cursor>(&json!({ "offset": 7, "lines": lines, "dialect": null }))
        };
        assert_eq!(read(u64::MAX / 2).unwrap().lines, u64::MAX / 2);
        let refusal = read(u64::MAX).unwrap_err().to_string();
        assert!(refusal.contains("no job can have counted to 18446744073709551615"), "{refusal}");
    }
}
