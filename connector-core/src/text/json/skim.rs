//! Finds the keys of an object whose values are mostly unread, 64 bytes at a time.
//!
//! Each rule of the grammar is one between neighbouring tokens, so it's tested on all of them at
//! once. Only brackets, escapes and the rarer scalars are looked at one by one.

use fearless_simd::Simd;

use super::Cursor;
use crate::text::stretch::{Set, Stretch, WIDTH, first_of_pairs, vectorized, window};

const SPACES: Set = Set::new(b" \t\r\n");
const SPACES_IN_LINE: Set = Set::new(b" \t\r");

impl Cursor<'_> {
    /// Passes the rest of an object, from a key on, and appends the place of each of its keys.
    /// If it's faulty or nests 64 deep, this gives false and does nothing: a walk will tell which.
    #[inline(never)]
    pub fn find_keys(&mut self, places: &mut Vec<usize>) -> bool {
        let before = places.len();
        let end = vectorized!(simd => self.skim(simd, places));
        match end {
            Some(end) => self.at = end,
            None => places.truncate(before),
        }
        end.is_some()
    }

    #[inline(always)]
    fn skim<S: Simd>(self, simd: S, places: &mut Vec<usize>) -> Option<usize> {
        let spaces = if self.keeps_to_line { &SPACES_IN_LINE } else { &SPACES };
        let (bytes, mut at, mut spare) = (self.text.as_bytes(), self.at, None);
        let (mut strings, mut nesting) = (Strings::default(), Nesting::IN_OBJECT);
        let mut order = Order { separator: Carry(1), key: Carry(1), ..Order::default() };
        let (mut suspects, mut count) = ([(0, 0); 16], 0);
        let mut stretch = Stretch::first_of(simd, window(bytes, at, &mut spare));
        let mut quoting = strings.follow(stretch);
        loop {
            let tokens = Tokens::new(stretch, quoting, spaces);
            // Work that is under way before the loop over brackets isn't lost where that ends.
            let next = window(bytes, bytes.len().min(at + WIDTH), &mut spare);
            let next = Stretch::first_of(simd, next);
            quoting = strings.follow(next);
            let levels = nesting.follow(&tokens)?;
            let checked = order.check(&tokens, levels.in_object);
            let faults = checked.faults | stretch.between(0, 0x1F) & tokens.strings;
            if (faults | levels.unpaired) & levels.inside != 0 {
                return None;
            }
            append_places(checked.keys & levels.outermost & levels.inside, at, places);
            let rare = rare_scalars(stretch, checked.scalars, checked.scalar_starts);
            // To look at them later spares a branch in each stretch.
            suspects[count] = ((rare | tokens.escapes & tokens.strings) & levels.inside, at);
            count += usize::from(suspects[count].0 != 0);
            if nesting.is_closed() {
                let end = at + levels.inside.count_ones() as usize;
                return self.are_sound(&suspects[..count]).then_some(end);
            } else if count == suspects.len() {
                count = self.are_sound(&suspects).then_some(0)?;
            }
            (at, stretch) = (Some(at + WIDTH).filter(|at| *at < bytes.len())?, next);
        }
    }

    /// Checks the escapes and scalars that are marked in the stretches at these places.
    #[inline(never)]
    fn are_sound(mut self, stretches: &[(u64, usize)]) -> bool {
        for &(mut marks, at) in stretches {
            while marks != 0 {
                self.at = at + marks.trailing_zeros() as usize;
                let is_sound = match self.byte() {
                    Some(b'\\') => self.escape().is_ok(),
                    first => {
                        self.skip_scalar(first).is_ok()
                            && matches!(self.peek(), Some(b',' | b'}' | b']'))
                    }
                };
                if !is_sound {
                    return false;
                }
                marks &= marks - 1;
            }
        }
        true
    }
}

/// What an operation on the marks of one stretch hands on to the next.
#[derive(Clone, Copy, Default)]
struct Carry(u64);

impl Carry {
    /// The bytes just after `marks`.
    #[inline(always)]
    fn after(&mut self, marks: u64) -> u64 {
        marks << 1 | std::mem::replace(&mut self.0, marks >> 63)
    }

    /// The first byte after each of `marks` that isn't in `passed`. No mark may be in `passed`.
    #[inline(always)]
    fn next(&mut self, marks: u64, passed: u64) -> u64 {
        let sum = passed.wrapping_add(marks << 1 | self.0);
        self.0 = (marks | passed & !sum) >> 63;
        sum & !passed
    }
}

#[derive(Default)]
struct Strings {
    open_escape: Carry,
    /// All ones if a string is open.
    open_string: u64,
}

impl Strings {
    /// The first three of [`Tokens`].
    #[inline(always)]
    fn follow<S: Simd>(&mut self, stretch: Stretch<S>) -> [u64; 3] {
        let escapes = first_of_pairs(stretch.is(b'\\') & !self.open_escape.0);
        let quotes = stretch.is(b'"') & !self.open_escape.after(escapes);
        let odd = [1, 2, 4, 8, 16, 32].iter().fold(quotes, |odd, shift| odd ^ odd << shift);
        let strings = odd ^ self.open_string;
        self.open_string = (strings >> 63).wrapping_neg();
        [strings, quotes, escapes]
    }
}

/// The bytes of one stretch, by their part in JSON.
struct Tokens {
    /// From each opening quote up to its closing one, which is left out.
    strings: u64,
    quotes: u64,
    escapes: u64,
    /// All that isn't in a string or its quotes. Only these are in the rest.
    bare: u64,
    spaces: u64,
    opening: u64,
    closing: u64,
    braces: u64,
    commas: u64,
    colons: u64,
}

impl Tokens {
    #[inline(always)]
    fn new<S: Simd>(stretch: Stretch<S>, quoting: [u64; 3], spaces: &Set) -> Self {
        let [strings, quotes, escapes] = quoting;
        let bare = !(strings | quotes);
        Self {
            strings,
            quotes,
            escapes,
            bare,
            spaces: stretch.is_in(spaces) & bare,
            opening: stretch.is_either(*b"{[") & bare,
            closing: stretch.is_either(*b"}]") & bare,
            braces: stretch.is_either(*b"{}"),
            commas: stretch.is(b',') & bare,
            colons: stretch.is(b':') & bare,
        }
    }
}

/// A bit for each open bracket, set for `{`. The highest set bit is the object being skimmed.
struct Nesting(u64);

/// Where the bytes of one stretch are.
struct Levels {
    /// Up to the object's closing bracket, and that too.
    inside: u64,
    /// Directly in that object, and directly in any.
    outermost: u64,
    in_object: u64,
    unpaired: u64,
}

impl Nesting {
    const IN_OBJECT: Self = Self(1);

    #[inline(always)]
    fn is_closed(&self) -> bool {
        self.0 == 0
    }

    #[inline(always)]
    fn follow(&mut self, tokens: &Tokens) -> Option<Levels> {
        let all_if = |holds: bool| u64::from(holds).wrapping_neg();
        let (mut outermost, mut in_object) = (all_if(self.0 == 1), all_if(self.0 & 1 == 1));
        let (was_in_object, mut inside) = (in_object & 1, u64::MAX);
        let mut brackets = tokens.opening | tokens.closing;
        while brackets != 0 {
            let bracket = brackets.isolate_lowest_one();
            let pushed = self.0 << 1 | u64::from(tokens.braces & bracket != 0);
            let opens = tokens.opening & bracket != 0;
            self.0 = std::hint::select_unpredictable(opens, pushed, self.0 >> 1);
            if self.0.cast_signed() <= 0 {
                inside = self.is_closed().then_some(brackets ^ (brackets - 1))?;
                break;
            }
            let from_here = bracket.wrapping_neg();
            in_object ^= (in_object ^ all_if(self.0 & 1 == 1)) & from_here;
            outermost ^= (outermost ^ all_if(self.0 == 1)) & from_here;
            brackets ^= bracket;
        }
        let unpaired = tokens.closing & (tokens.braces ^ (in_object << 1 | was_in_object));
        Some(Levels { inside, outermost, in_object, unpaired })
    }
}

/// What the stretches so far have left due.
#[derive(Default)]
struct Order {
    scalar: Carry,
    value: Carry,
    separator: Carry,
    key: Carry,
    key_end: Carry,
    colon: Carry,
}

/// What the rules found in one stretch.
struct Checked {
    /// The bytes of all values that have no quotes or brackets, and the first of each.
    scalars: u64,
    scalar_starts: u64,
    /// The opening quotes of keys.
    keys: u64,
    faults: u64,
}

impl Order {
    #[inline(always)]
    fn check(&mut self, tokens: &Tokens, in_object: u64) -> Checked {
        let Tokens { strings, quotes, spaces, opening, closing, commas, colons, .. } = *tokens;
        let separators = commas | colons;
        let scalars = tokens.bare & !(spaces | opening | closing | separators);
        let scalar_starts = scalars & !self.scalar.after(scalars);
        let ends = closing | quotes & !strings | scalars;
        let after_value = self.value.next(ends, spaces) & !(scalars ^ scalar_starts);
        let key_due = self.key.next((opening | commas) & in_object, spaces);
        let keys = key_due & strings;
        let key_ends = self.key_end.next(keys, strings & !quotes);

        let no_comma_or_value = after_value & !closing ^ separators;
        let closes_early = closing & self.separator.next(separators, spaces);
        let no_key = key_due & !(strings | closing);
        let no_colon = colons ^ self.colon.next(key_ends, spaces);
        let stray_escapes = tokens.escapes & tokens.bare;
        let faults = no_comma_or_value | closes_early | no_key | no_colon | stray_escapes;
        Checked { scalars, scalar_starts, keys, faults }
    }
}

/// The starts of the scalars that aren't plainly like `-12.50`, or that may go on in the next stretch.
#[inline(always)]
fn rare_scalars<S: Simd>(stretch: Stretch<S>, scalars: u64, starts: u64) -> u64 {
    let (digits, minuses) = (stretch.between(b'0', b'9'), starts & stretch.is(b'-'));
    let firsts = starts.wrapping_add(minuses);
    let leading_zeros = stretch.is(b'0') & digits >> 1;
    let after_whole = digits.wrapping_add(firsts & digits & !leading_zeros) & !digits;
    let fractions = (after_whole & stretch.is(b'.')) << 1 & digits;
    let after_fraction = digits.wrapping_add(fractions) & !digits;
    let numbers = starts & (digits | minuses);
    let odd_ends = scalars.wrapping_add(numbers) & !(scalars | after_whole | after_fraction);
    let open = starts.isolate_highest_one() & (scalars >> 63).wrapping_neg();
    std::hint::select_unpredictable(odd_ends == 0, starts & !numbers | open, starts)
}

/// Four at a time, so that the loop mostly runs once.
#[inline(always)]
fn append_places(mut marks: u64, base: usize, places: &mut Vec<usize>) {
    let count = places.len() + marks.count_ones() as usize;
    loop {
        let mut four = [base; 4];
        for place in &mut four {
            *place += marks.trailing_zeros() as usize;
            marks &= marks.wrapping_sub(1);
        }
        places.extend_from_slice(&four);
        if marks == 0 {
            return places.truncate(count);
        }
    }
}
