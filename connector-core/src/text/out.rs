//! Where spelt values go: the end of a buffer, or a cell of their own.

use super::scan::append_with;

/// Takes the text of values.
pub trait Out {
    /// Lends `fill` room for `N` bytes, at most 40, and takes as many as it says.
    fn short<const N: usize>(&mut self, fill: impl FnOnce(&mut [u8; N]) -> usize);

    /// Takes what `write` appends. A [`Cell`] doesn't call it, and is void instead.
    fn long(&mut self, write: impl FnOnce(&mut Vec<u8>));

    /// Takes one byte.
    #[inline(always)]
    fn byte(&mut self, byte: u8) {
        self.first(&[byte], 1);
    }

    /// Takes the first `count` of `bytes`. A copy of a fixed length needs no call.
    #[inline(always)]
    fn first<const N: usize>(&mut self, bytes: &[u8; N], count: usize) {
        self.short(
            #[inline(always)]
            |room| {
                *room = *bytes;
                count
            },
        );
    }
}

impl Out for Vec<u8> {
    #[inline(always)]
    fn short<const N: usize>(&mut self, fill: impl FnOnce(&mut [u8; N]) -> usize) {
        append_with(self, &[0; N], fill);
    }

    #[inline(always)]
    fn first<const N: usize>(&mut self, bytes: &[u8; N], count: usize) {
        append_with(self, bytes, |_| count);
    }

    #[inline(always)]
    fn long(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        write(self);
    }
}

/// The text of one value, if it's short. A void cell leaves the value to be written another way.
#[derive(Debug, Clone, Copy)]
#[repr(C, align(16))]
pub struct Cell {
    room: [u8; 47],
    length: u8,
}

impl Cell {
    /// The most bytes of text that a cell gives back.
    pub const WIDTH: usize = 32;
    pub(crate) const VOID: Self = Self { room: [0; _], length: u8::MAX };

    #[inline(always)]
    pub(crate) fn cleared(&mut self) -> &mut Self {
        self.length = 0;
        self
    }

    /// Gives the value up.
    #[inline(always)]
    pub fn void(&mut self) {
        self.length = Self::VOID.length;
    }

    /// A cell with `text`, which is void if that is too long.
    pub fn of(text: &[u8]) -> Self {
        let mut cell = Self::VOID;
        if text.len() <= Self::WIDTH {
            cell.room[..text.len()].copy_from_slice(text);
            cell.length = text.len() as u8;
        }
        cell
    }

    /// Appends each of `cells` after its lead, up to the first pair with a void one. Gives their number.
    ///
    /// With a safe append for each, writing JSON took a third more time.
    #[inline(never)]
    #[allow(unsafe_code)]
    pub fn join(leads: &[Self], cells: &[Self], out: &mut Vec<u8>) -> usize {
        const PAIR: usize = 2 * Cell::WIDTH;
        out.reserve(PAIR * cells.len());
        let (spare, mut length, mut count) = (out.spare_capacity_mut(), 0, 0);
        for (lead, cell) in leads.iter().zip(cells) {
            let (first, second) = (usize::from(lead.length), usize::from(cell.length));
            if first > Self::WIDTH || second > Self::WIDTH {
                break;
            }
            let room = &mut spare[length..length + PAIR];
            room[..16].write_copy_of_slice(&lead.room[..16]);
            if first > 16 {
                room[16..Self::WIDTH].write_copy_of_slice(&lead.room[16..Self::WIDTH]);
            }
            room[first..][..Self::WIDTH].write_copy_of_slice(&cell.room[..Self::WIDTH]);
            (length, count) = (length + first + second, count + 1);
        }
        // SAFETY: each turn sets at least the `first + second` bytes that it adds to `length`.
        unsafe { out.set_len(out.len() + length) };
        count
    }
}

impl Out for Cell {
    #[inline(always)]
    fn short<const N: usize>(&mut self, fill: impl FnOnce(&mut [u8; N]) -> usize) {
        let start = usize::from(self.length);
        match self.room.get_mut(start..).and_then(<[u8]>::first_chunk_mut) {
            Some(room) => self.length = (start + fill(room).min(N)) as u8,
            None => self.void(),
        }
    }

    #[inline(always)]
    fn long(&mut self, _: impl FnOnce(&mut Vec<u8>)) {
        self.void();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_holds_all_of_its_text_or_is_void() {
        for count in 0..40 {
            let (mut cell, mut all) = (Cell::VOID, Vec::new());
            cell.cleared();
            for at in 0..count {
                cell.first(&[at; 2], 1);
                all.first(&[at; 2], 1);
            }
            let mut text = Vec::new();
            let joined = Cell::join(&[Cell::of(&all); 2], &[cell, Cell::of(b"!")], &mut text);
            match all.len() <= Cell::WIDTH {
                true => assert_eq!((joined, text), (2, [&all.repeat(3)[..], b"!"].concat())),
                false => assert_eq!((joined, text), (0, Vec::new())),
            }
            cell.long(|_| ());
            cell.byte(b'x');
            assert_eq!(Cell::join(&[Cell::of(b"")], &[cell], &mut Vec::new()), 0);
        }
    }
}
