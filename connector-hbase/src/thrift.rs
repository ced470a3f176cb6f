//! As much of Thrift's binary protocol as the gateway's few calls need.

use connector_core::{Error, Result};

pub const STOP: u8 = 0;
pub const BOOL: u8 = 2;
pub const I32: u8 = 8;
pub const I64: u8 = 10;
pub const BINARY: u8 = 11;
pub const STRUCT: u8 = 12;
pub const MAP: u8 = 13;
pub const SET: u8 = 14;
pub const LIST: u8 = 15;

/// The protocol's version, and the kind of a message.
pub const CALL: [u8; 4] = [0x80, 1, 0, 1];
pub const REPLY: [u8; 4] = [0x80, 1, 0, 2];
pub const EXCEPTION: [u8; 4] = [0x80, 1, 0, 3];

const MAX_DEPTH: usize = 32;

pub fn malformed() -> Error {
    Error::failed("the answer isn't in Thrift's unframed binary protocol")
}

/// Appends Thrift to a buffer.
pub trait Write {
    /// Starts a field. Its value follows.
    fn field(&mut self, kind: u8, id: u8);
    fn int(&mut self, value: u32);
    fn binary(&mut self, value: &[u8]);

    fn binary_field(&mut self, id: u8, value: &[u8]) {
        self.field(BINARY, id);
        self.binary(value);
    }

    fn int_field(&mut self, id: u8, value: u32) {
        self.field(I32, id);
        self.int(value);
    }

    /// Starts a field that is a list of structs, which follow.
    fn list_field(&mut self, id: u8, count: u32);

    /// Sets the count or the length that ends at `end`.
    fn set_count(&mut self, end: usize, count: usize);
}

impl Write for Vec<u8> {
    #[inline]
    fn field(&mut self, kind: u8, id: u8) {
        self.extend_from_slice(&[kind, 0, id]);
    }

    #[inline]
    fn int(&mut self, value: u32) {
        self.extend_from_slice(&value.to_be_bytes());
    }

    #[inline]
    fn binary(&mut self, value: &[u8]) {
        self.int(value.len() as u32);
        self.extend_from_slice(value);
    }

    #[inline]
    fn list_field(&mut self, id: u8, count: u32) {
        self.field(LIST, id);
        self.push(STRUCT);
        self.int(count);
    }

    #[inline]
    fn set_count(&mut self, end: usize, count: usize) {
        self[end - 4..end].copy_from_slice(&(count as u32).to_be_bytes());
    }
}

/// Reads values from the front of a whole message.
#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(malformed)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    #[inline]
    fn count(&mut self) -> Result<usize> {
        Ok(count_at(self.take(4)?, 0).unwrap_or_default())
    }

    #[inline]
    pub fn binary(&mut self) -> Result<&'a [u8]> {
        let length = self.count()?;
        self.take(length)
    }

    /// The length of a list of structs, which follow.
    #[inline]
    pub fn list(&mut self) -> Result<usize> {
        if self.byte()? == STRUCT { self.count() } else { Err(malformed()) }
    }

    /// The kind and the id of a struct's next field, or `None` after its last.
    #[inline]
    pub fn field(&mut self) -> Result<Option<(u8, u16)>> {
        match self.byte()? {
            STOP => Ok(None),
            kind => Ok(Some((kind, u16::from_be_bytes([self.byte()?, self.byte()?])))),
        }
    }

    #[inline]
    pub fn skip(&mut self, kind: u8) -> Result<()> {
        let length = match fixed_width(kind) {
            Some(width) => width,
            None if kind == BINARY => self.count()?,
            None => Extent::of(&[kind]).scan(self.0)?.ok_or_else(malformed)?,
        };
        self.take(length).map(drop)
    }

    /// Moves to the value of a struct's field. Without that field it moves past the struct.
    pub fn find(&mut self, kind: u8, id: u16) -> Result<bool> {
        while let Some(field) = self.field()? {
            if field == (kind, id) {
                return Ok(true);
            }
            self.skip(field.0)?;
        }
        Ok(false)
    }

    /// Reads a struct, and returns its binary fields from 1 to `N`. A missing one is empty.
    #[inline]
    pub fn binaries<const N: usize>(&mut self) -> Result<[&'a [u8]; N]> {
        let mut values = [&[][..]; N];
        while let Some((kind, id)) = self.field()? {
            match values.get_mut(usize::from(id).wrapping_sub(1)) {
                Some(value) if kind == BINARY => *value = self.binary()?,
                _ => self.skip(kind)?,
            }
        }
        Ok(values)
    }
}

#[inline]
fn fixed_width(kind: u8) -> Option<usize> {
    match kind {
        BOOL | 3 => Some(1),
        6 => Some(2),
        I32 => Some(4),
        I64 | 4 => Some(8),
        _ => None,
    }
}

#[inline]
fn count_at(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

#[derive(Clone, Copy)]
enum Open {
    Struct,
    /// Values of these two kinds in turn, as in a map.
    Values {
        kinds: [u8; 2],
        left: u64,
    },
}

/// Finds where values end while their bytes arrive, since a message doesn't state its length.
/// It allocates nothing, whatever sizes the bytes claim.
pub struct Extent {
    open: [Open; MAX_DEPTH],
    depth: usize,
    at: usize,
}

impl Extent {
    /// For one value of each of these kinds, in order.
    pub fn of(kinds: &[u8]) -> Self {
        let mut open = [Open::Struct; MAX_DEPTH];
        for (slot, kind) in open.iter_mut().zip(kinds.iter().rev()) {
            *slot = Open::Values { kinds: [*kind; 2], left: 1 };
        }
        Self { open, depth: kinds.len(), at: 0 }
    }

    /// The least length that the values can have, by what was scanned.
    pub fn least(&self) -> usize {
        self.at
    }

    /// Takes all bytes so far, and goes on where it stopped. Returns the length once all are there.
    pub fn scan(&mut self, bytes: &[u8]) -> Result<Option<usize>> {
        while let Some(top) = self.open[..self.depth].last_mut() {
            let (kind, at) = match (*top, bytes.get(self.at)) {
                (Open::Values { left: 0, .. }, _) => {
                    self.depth -= 1;
                    continue;
                }
                (_, None) => return Ok(None),
                (Open::Struct, Some(&STOP)) => {
                    self.depth -= 1;
                    self.at += 1;
                    continue;
                }
                (Open::Struct, Some(kind)) => (*kind, self.at + 3),
                (Open::Values { kinds, left }, _) => (kinds[(left % 2) as usize], self.at),
            };
            let values = |keys: usize, each: u64| {
                let left = count_at(bytes, at + keys + 1)? as u64 * each;
                Some((keys + 5, Some(Open::Values { kinds: [bytes[at], bytes[at + keys]], left })))
            };
            let step = match kind {
                BINARY => count_at(bytes, at).map(|length| (length.saturating_add(4), None)),
                STRUCT => Some((0, Some(Open::Struct))),
                LIST | SET => values(0, 1),
                MAP => values(1, 2),
                _ => Some((fixed_width(kind).ok_or_else(malformed)?, None)),
            };
            let Some((length, inner)) = step else { return Ok(None) };
            if let Open::Values { left, .. } = top {
                *left -= 1;
            }
            self.at = at.saturating_add(length);
            if let Some(inner) = inner {
                *self.open.get_mut(self.depth).ok_or_else(malformed)? = inner;
                self.depth += 1;
            }
        }
        Ok((self.at <= bytes.len()).then_some(self.at))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_is_found_wherever_reads_end() {
        let mut message = Vec::new();
        message.list_field(2, 2);
        message.binary_field(1, b"first");
        message.extend([STOP, STOP]);
        message.field(MAP, 3);
        message.extend([BINARY, BOOL, 0, 0, 0, 1]);
        message.binary(b"key");
        message.push(1);
        message.binary_field(1, b"last");
        message.push(STOP);

        let mut extent = Extent::of(&[STRUCT]);
        for length in 0..message.len() {
            assert_eq!(extent.scan(&message[..length]).unwrap(), None);
            assert!(Cursor(&message[..length]).binaries::<1>().is_err());
        }
        assert_eq!(extent.scan(&message).unwrap(), Some(message.len()));
        assert_eq!(Cursor(&message).binaries().unwrap(), [b"last"]);
    }

    #[test]
    fn endless_nesting_and_unknown_kinds_are_refused() {
        assert!(Extent::of(&[STRUCT]).scan(&[STRUCT, 0, 1].repeat(100_000)).is_err());
        assert!(Extent::of(&[LIST]).scan(&[STOP, 0x7f, 0xff, 0xff, 0xff, 0]).is_err());
    }

    #[test]
    fn a_claimed_length_is_known_before_its_bytes() {
        let mut extent = Extent::of(&[BINARY]);
        assert_eq!(extent.scan(&[0x40, 0, 0, 0]).unwrap(), None);
        assert!(extent.least() > 1 << 30);
    }
}
