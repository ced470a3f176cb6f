//! Lets several sinks that spell a batch the same way spell it once.

use std::cell::RefCell;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use super::{EncodedRows, Encoder, Format};
use crate::{Batch, Result, Schema};

/// A format's name, its options and the columns: all that an encoder depends on within one job.
type Spelling = (&'static str, Vec<(String, String)>, Schema);

/// The encoders made so far. See [`Environment::sharing_encoders`](crate::Environment::sharing_encoders).
#[derive(Default)]
pub(crate) struct SharedEncoders(Mutex<Vec<(Spelling, Weak<Shared>)>>);

impl SharedEncoders {
    pub fn encoder(&self, format: &Format, schema: &Schema) -> Result<Arc<dyn Encoder>> {
        let options = format.options.iter().map(|(key, value)| (key.into(), value.into()));
        let spelling = (format.factory.identifier(), options.collect(), schema.clone());
        let mut made = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let same = made.iter().filter(|(other, _)| *other == spelling);
        if let Some(shared) = same.into_iter().find_map(|(_, shared)| shared.upgrade()) {
            return Ok(shared);
        }
        let inner = format.factory.create_encoder(schema, format)?;
        let shared = Arc::new_cyclic(|this| Shared { inner, this: this.clone() });
        made.push((spelling, Arc::downgrade(&shared)));
        Ok(shared)
    }
}

struct Shared {
    inner: Arc<dyn Encoder>,
    this: Weak<Shared>,
}

thread_local! {
    /// Each shared encoder's last work on this thread. One worker encodes a batch for all its sinks in a row.
    static LAST: RefCell<Vec<(Weak<Shared>, Batch, EncodedRows)>> = const { RefCell::new(Vec::new()) };
}

impl Encoder for Shared {
    fn encode(&self, batch: &Batch, out: &mut EncodedRows) -> Result<()> {
        if self.this.strong_count() == 1 {
            return self.inner.encode(batch, out);
        }
        let last = LAST.with_borrow_mut(|all| {
            all.retain(|(encoder, ..)| encoder.strong_count() > 0);
            let place = all.iter().position(|(encoder, ..)| encoder.ptr_eq(&self.this))?;
            Some(all.swap_remove(place))
        });
        let rows = match last {
            Some((_, seen, rows)) if is_same(&seen, batch) => rows,
            _ => EncodedRows::encode(&*self.inner, batch, None)?,
        };
        out.append(&rows);
        LAST.with_borrow_mut(|all| all.push((self.this.clone(), batch.clone(), rows)));
        Ok(())
    }
}

fn is_same(a: &Batch, b: &Batch) -> bool {
    a.len() == b.len() && a.columns().iter().zip(b.columns()).all(|(a, b)| Arc::ptr_eq(a, b))
}
