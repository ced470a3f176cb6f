//! Lends the buffers that a file's ranges are read into.
//!
//! A new buffer of some megabytes costs as much in page faults as the read itself. The buffers
//! are mapped, so that large ones can have huge pages, and the allocator keeps none that is dropped.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use memmap2::MmapMut;

/// Linux aligns a mapping to huge pages if its length is a multiple of theirs.
const HUGE_PAGE: usize = 2 << 20;

/// Holds no more buffers than were ever in use at once.
#[derive(Clone, Default)]
pub(crate) struct Buffers(Arc<Mutex<Vec<MmapMut>>>);

/// Goes back when it's dropped.
pub(crate) struct Loan {
    buffer: Option<MmapMut>,
    length: usize,
    home: Buffers,
}

impl Buffers {
    /// `length` bytes of any content.
    pub fn lend(&self, length: usize) -> io::Result<Loan> {
        let mut spare = self.spare();
        let fitting = spare.iter().position(|it| (length..=3 * length).contains(&it.len()));
        let buffer = fitting.map(|place| Ok(spare.remove(place))).unwrap_or_else(|| {
            spare.pop();
            // The next range is seldom just as long.
            map(length + length / 8)
        });
        Ok(Loan { buffer: Some(buffer?), length, home: self.clone() })
    }

    fn spare(&self) -> MutexGuard<'_, Vec<MmapMut>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn map(length: usize) -> io::Result<MmapMut> {
    if length < HUGE_PAGE {
        return MmapMut::map_anon(length);
    }
    let buffer = MmapMut::map_anon(length.next_multiple_of(HUGE_PAGE))?;
    // A kernel without huge pages refuses. Small ones will do then.
    #[cfg(target_os = "linux")]
    let _ = buffer.advise(memmap2::Advice::HugePage);
    Ok(buffer)
}

impl AsRef<[u8]> for Loan {
    fn as_ref(&self) -> &[u8] {
        self.buffer.as_ref().map_or_default(|buffer| &buffer[..self.length])
    }
}

impl AsMut<[u8]> for Loan {
    fn as_mut(&mut self) -> &mut [u8] {
        self.buffer.as_mut().map_or_default(|buffer| &mut buffer[..self.length])
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.home.spare().extend(self.buffer.take());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_is_lent_again_and_misfits_do_not_pile_up() {
        let buffers = Buffers::default();
        buffers.lend(800).unwrap().as_mut().fill(7);
        assert_eq!(buffers.lend(700).unwrap().as_ref(), [7; 700]);
        for length in [5000, 10, 3 << 20, 0] {
            assert_eq!(buffers.lend(length).unwrap().as_ref().len(), length);
            assert_eq!(buffers.spare().len(), 1);
        }
    }
}
