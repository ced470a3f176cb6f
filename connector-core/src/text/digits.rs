//! Reads and writes numbers of up to sixteen digits, with no loop over them.

use super::Out;
use super::scan::{Piece, first_bytes, put};

/// The numbers below this one have at most sixteen digits.
pub(super) const LIMIT: u64 = HALF * HALF;
const HALF: u64 = 100_000_000;
const ZEROS: u128 = u128::from_ne_bytes([b'0'; 16]);

/// A number like `-12.50`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Short {
    pub negative: bool,
    pub digits: u64,
    /// How many of the digits follow the point.
    pub scale: u8,
}

impl Short {
    /// `None` for any other spelling, such as a longer one, or one with spaces or an exponent.
    #[inline(always)]
    pub fn scan(text: Piece<'_>) -> Option<Self> {
        let negative = *text.bytes().first()? == b'-';
        let text = text.after(negative.into());
        let (length, block) = (text.len(), text.block());
        if !(1..=16).contains(&length) {
            return None;
        }
        let others = !block.between(b'0', b'9').bits() & ((1 << length) - 1);
        let (mut word, mut count, mut scale) = (u128::from_le_bytes(text.head()), length, 0);
        if others != 0 {
            if length == 1 || others & ((others - 1) | !block.is(b'.').bits()) != 0 {
                return None;
            }
            let point = others.trailing_zeros() as usize;
            word = word & first_bytes(point) | word >> 8 & !first_bytes(point);
            (count, scale) = (length - 1, length - 1 - point);
        }
        Some(Self { negative, digits: joined(word ^ ZEROS, count), scale: scale as u8 })
    }

    #[inline(always)]
    pub fn signed(self) -> i64 {
        if self.negative { -(self.digits as i64) } else { self.digits as i64 }
    }

    /// The nearest `DOUBLE`, if both operands of the division are exact, so that it rounds once.
    #[inline(always)]
    pub fn to_double(self) -> Option<f64> {
        const POWERS: [f64; 16] =
            [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
        let size = self.digits as i64 as f64 / POWERS[usize::from(self.scale & 15)];
        let signed = f64::from_bits(size.to_bits() | u64::from(self.negative) << 63);
        (self.digits < 1 << f64::MANTISSA_DIGITS).then_some(signed)
    }

    /// The nearest `FLOAT`, on the same terms. A double has enough bits to round twice unharmed.
    #[inline(always)]
    pub fn to_float(self) -> Option<f32> {
        let is_exact = self.digits < 1 << f32::MANTISSA_DIGITS && self.scale <= 10;
        self.to_double().filter(|_| is_exact).map(|double| double as f32)
    }
}

/// The number that the first `count` of `bytes` spell, which are digits, if there are at most sixteen.
#[inline(always)]
pub(super) fn whole_number(bytes: &[u8], count: usize) -> Option<i64> {
    let word = u128::from_le_bytes(*bytes.first_chunk()?) ^ ZEROS;
    (1..=16).contains(&count).then(|| joined(word, count) as i64)
}

/// The number of the first `count` digits in `word`, which are one to sixteen.
#[inline(always)]
fn joined(word: u128, count: usize) -> u64 {
    if count <= 8 {
        return join((word as u64) << (64 - 8 * count));
    }
    let word = word & first_bytes(count);
    without_zeros(join(word as u64) * HALF + join((word >> 64) as u64), 16 - count)
}

/// An integer of sixteen digits or more, or `None` for any other spelling.
#[inline]
pub(crate) fn scan_long_int(text: Piece<'_>) -> Option<i64> {
    let (head, tail) = text.bytes().split_last_chunk::<16>()?;
    let (negative, head) = head.strip_prefix(b"-").map_or((false, head), |head| (true, head));
    let all_digits = Piece::from(&tail[..]).block().between(b'0', b'9').bits() == 0xFFFF;
    if !all_digits || head.len() > 3 || !head.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let head = head.iter().fold(0, |number, digit| number * 10 + u64::from(digit - b'0'));
    let tail = u128::from_le_bytes(*tail) ^ ZEROS;
    let size = head * LIMIT + join(tail as u64) * HALF + join((tail >> 64) as u64);
    if negative { 0i64.checked_sub_unsigned(size) } else { size.try_into().ok() }
}

/// `number` less the `zeros` that it ends in. An exact division by five is a product, modulo 2^64.
#[inline(always)]
fn without_zeros(number: u64, zeros: usize) -> u64 {
    const FIFTHS: [u64; 16] = {
        let (mut powers, mut index) = ([1u64; 16], 1);
        while index < powers.len() {
            powers[index] = powers[index - 1].wrapping_mul(0xCCCC_CCCC_CCCC_CCCD);
            index += 1;
        }
        powers
    };
    (number >> zeros).wrapping_mul(FIFTHS[zeros % 16])
}

/// The number that eight digits spell, the first of them in the lowest byte.
#[inline(always)]
pub(super) fn join(digits: u64) -> u64 {
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00FF_00FF_00FF_00FF;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_FFFF_0000_FFFF;
    fours.wrapping_mul(10_000 << 32 | 1) >> 32
}

/// The inverse of [`join`].
#[inline(always)]
pub(super) fn split(number: u64) -> u64 {
    /// A lookup waits less than three rounds of products do.
    static FOURS: [u32; 10_000] = {
        let (mut table, mut number) = ([0; 10_000], 0);
        while number < 10_000 {
            let digits = [number / 1000, number / 100 % 10, number / 10 % 10, number % 10];
            table[number as usize] = digits[0] | digits[1] << 8 | digits[2] << 16 | digits[3] << 24;
            number += 1;
        }
        table
    };
    let four = |number: u64| u64::from(FOURS[number as usize]);
    four(number / 10_000) | four(number % 10_000) << 32
}

/// The sixteen digits of a number below [`LIMIT`], the first in the lowest byte.
#[derive(Debug, Clone, Copy)]
pub(super) struct Digits(u128);

impl Digits {
    #[inline(always)]
    pub fn of(number: u64) -> Self {
        let high = if number < HALF { 0 } else { split(number / HALF) };
        Self(u128::from(high) | u128::from(split(number % HALF)) << 64)
    }

    #[inline(always)]
    pub fn leading_zeros(self) -> usize {
        self.0.trailing_zeros() as usize / 8
    }

    #[inline(always)]
    pub fn trailing_zeros(self) -> usize {
        self.0.leading_zeros() as usize / 8
    }

    /// The text from the digit at `start` on, which is below 16.
    #[inline(always)]
    pub fn text_from(self, start: usize) -> [u8; 16] {
        (self.0 >> (8 * start) | ZEROS).to_le_bytes()
    }
}

/// Appends an integer.
#[inline(always)]
pub fn write_int(value: i64, out: &mut impl Out) {
    let (size, sign) = (value.unsigned_abs(), usize::from(value < 0));
    let eight = |number: u64| (split(number % HALF) | ZEROS as u64).to_le_bytes();
    let (head, groups) = match size {
        ..HALF => (size, 0),
        HALF..LIMIT => (size / HALF, 1),
        _ => (size / LIMIT, 2),
    };
    let digits = split(head);
    let zeros = (digits | 1 << 56).trailing_zeros() as usize / 8;
    out.short::<32>(
        #[inline(always)]
        |room| {
            room[0] = b'-';
            put(room, sign, (digits >> (8 * zeros) | ZEROS as u64).to_le_bytes());
            let mut end = sign + 8 - zeros;
            if groups == 2 {
                put(room, end, eight(size / HALF));
                end += 8;
            }
            if groups > 0 {
                put(room, end, eight(size));
                end += 8;
            }
            end
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::parse_decimal;

    #[test]
    fn a_short_number_is_what_the_full_parsers_read() {
        let (mut rng, mut scanned) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..100_000 {
            let letter = |rng: &mut fastrand::Rng| match rng.u8(..24) {
                0 | 1 => '.',
                2 => rng.choice("-+e /:é".chars().collect::<Vec<_>>()).unwrap(),
                _ => rng.digit(10),
            };
            let digits: String = (0..rng.usize(..19)).map(|_| letter(&mut rng)).collect();
            let text = format!("{}{digits}", if rng.bool() { "-" } else { "" });
            let buffer = format!("{text}.1234567890123456");
            let Some(short) = Short::scan(Piece::new(buffer.as_bytes(), 0..text.len())) else {
                continue;
            };
            scanned += 1;
            assert_eq!(parse_decimal(&text, short.scale), Ok(short.signed().into()), "{text}");
            let (double, float) = (text.parse::<f64>().unwrap(), text.parse::<f32>().unwrap());
            assert!(short.to_double().is_none_or(|it| it.to_bits() == double.to_bits()), "{text}");
            assert!(short.to_float().is_none_or(|it| it.to_bits() == float.to_bits()), "{text}");
        }
        assert!(scanned > 30_000);
    }

    #[test]
    fn numbers_of_every_length_are_written() {
        let mut rng = fastrand::Rng::with_seed(2);
        let edges = (0..19).flat_map(|power| [10i64.pow(power) - 1, 10i64.pow(power), i64::MIN]);
        for number in edges.chain((0..20_000).map(|_| rng.i64(..) >> rng.u32(..64))) {
            let mut out = Vec::new();
            write_int(number, &mut out);
            assert_eq!(out, number.to_string().as_bytes());
            assert_eq!(
                scan_long_int(out[..].into()),
                (out.len() > 16 || out.len() == 16 && number > 0).then_some(number)
            );
        }
    }

    #[test]
    fn a_long_integer_must_fit_and_be_all_digits() {
        for text in [
            "9223372036854775808",
            "-9223372036854775809",
            "18446744073709551617",
            "1.0000000000000000",
            "1000000000000000e1",
            "--1000000000000000",
        ] {
            assert_eq!(scan_long_int(text.into()), None, "{text}");
        }
    }
}
