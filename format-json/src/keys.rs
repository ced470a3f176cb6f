//! Finds the field that a key names.

use connector_core::text::scan::Piece;

/// What a key stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Found {
    Exact(usize),
    OtherCase(usize),
    Nothing,
}

/// A hash table in which names that differ only in letter case share a slot.
pub struct Keys {
    names: Vec<String>,
    heads: Vec<u128>,
    slots: Vec<Option<u32>>,
    /// For each byte in each of a key's first places, a bit for the names that allow it there.
    allowed: Box<[[u16; 256]; PREFIX]>,
}

/// How many bytes of a key [`Keys::may_name`] looks at.
const PREFIX: usize = 4;

impl Keys {
    pub fn new(names: Vec<String>) -> Self {
        let mut slots = vec![None; (names.len() * 8).max(512).next_power_of_two()];
        for (index, name) in names.iter().enumerate() {
            let mut slot = hash(name.as_str().into()) as usize & (slots.len() - 1);
            while slots[slot].is_some() {
                slot = (slot + 1) & (slots.len() - 1);
            }
            slots[slot] = Some(index as u32);
        }
        Self {
            allowed: allowed_bytes(&names),
            heads: names.iter().map(|name| Piece::from(name.as_str()).word()).collect(),
            names,
            slots,
        }
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Whether the key that `json` starts with, after its quote, can be one of the names.
    #[inline(always)]
    pub fn may_name(&self, json: &[u8]) -> bool {
        let Some(start) = json.first_chunk::<PREFIX>() else { return true };
        let (mut names, mut has_escape) = (u16::MAX, false);
        for (byte, allowed) in start.iter().zip(&*self.allowed) {
            names &= allowed[usize::from(*byte)];
            has_escape |= *byte == b'\\';
        }
        has_escape | (names != 0)
    }

    #[inline(always)]
    pub fn look_up(&self, key: Piece<'_>) -> Found {
        let (mut slot, mut found) = (hash(key) as usize, Found::Nothing);
        while let Some(index) = self.slots[slot & (self.slots.len() - 1)] {
            let (name, index) = (&self.names[index as usize], index as usize);
            let is_same = name.len() == key.len()
                && self.heads[index] == key.word()
                && (key.len() <= 16 || name.as_bytes() == key.bytes());
            if is_same {
                return Found::Exact(index);
            } else if found == Found::Nothing && same_letters(name, key.bytes()) {
                found = Found::OtherCase(index);
            }
            slot = slot.wrapping_add(1);
        }
        found
    }
}

fn allowed_bytes(names: &[String]) -> Box<[[u16; 256]; PREFIX]> {
    let mut allowed = Box::new([[0; 256]; PREFIX]);
    for (index, name) in names.iter().enumerate() {
        let bit = 1 << (index % 16);
        for (place, allowed) in allowed.iter_mut().enumerate() {
            // Beyond ASCII, a letter's other case can have other bytes, and more or fewer.
            match name.as_bytes().get(place).filter(|_| name.is_ascii()) {
                Some(byte) => {
                    allowed[usize::from(byte.to_ascii_lowercase())] |= bit;
                    allowed[usize::from(byte.to_ascii_uppercase())] |= bit;
                }
                None => allowed.iter_mut().for_each(|names| *names |= bit),
            }
        }
    }
    allowed
}

#[inline(never)]
fn same_letters(name: &str, key: &[u8]) -> bool {
    if name.is_ascii() {
        return name.as_bytes().eq_ignore_ascii_case(key);
    }
    lower_case(name).eq(lower_case(&String::from_utf8_lossy(key)))
}

fn lower_case(text: &str) -> impl Iterator<Item = char> {
    text.chars().flat_map(char::to_lowercase)
}

const CASE_BITS: u64 = u64::from_ne_bytes([0x20; 8]);

#[inline(always)]
fn mix(hash: u64, word: u64) -> u64 {
    let product = u128::from(hash ^ word) * 0x9E37_79B9_7F4A_7C15;
    (product >> 64) as u64 ^ product as u64
}

/// The same for keys that differ only in letter case.
#[inline(always)]
pub fn hash(key: Piece<'_>) -> u64 {
    const HIGH_BITS: u128 = u128::from_ne_bytes([0x80; 16]);
    let head = key.word();
    if key.len() > 16 || head & HIGH_BITS != 0 {
        return hash_long(key.bytes());
    }
    mix(mix(0, head as u64 | CASE_BITS), (head >> 64) as u64 | CASE_BITS)
}

#[inline(never)]
fn hash_long(key: &[u8]) -> u64 {
    match key.last_chunk() {
        Some(last) if key.is_ascii() => {
            let words = key.as_chunks().0.iter().chain([last]);
            words.map(|word| u64::from_le_bytes(*word) | CASE_BITS).fold(0, mix)
        }
        _ => lower_case(&String::from_utf8_lossy(key)).map(u64::from).fold(0, mix),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_of_a_key_counts_and_its_case_does_not() {
        for length in 1..40 {
            let with = |at, letter| "k".repeat(at) + letter + &"k".repeat(length - at - 1);
            let names = (0..length).flat_map(|at| [with(at, "a"), with(at, "é")]).collect();
            let keys = Keys::new(names);
            for (index, name) in keys.names().iter().enumerate() {
                assert_eq!(keys.look_up(name.as_str().into()), Found::Exact(index));
                assert!(keys.may_name(format!("{}\":1}}", name.to_uppercase()).as_bytes()));
                assert_eq!(
                    keys.look_up(name.to_uppercase().as_str().into()),
                    Found::OtherCase(index)
                );
                assert_eq!(
                    keys.look_up(name.replace(['a', 'é'], "x").as_str().into()),
                    Found::Nothing
                );
            }
        }
    }
}
