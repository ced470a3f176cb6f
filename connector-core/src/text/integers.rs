//! Reads the integers of a long array, with no wait for where each ends.

use super::digits::whole_number;
use super::stretch::{Stretch, WIDTH, vectorized, window};

/// Appends the integers that `text` starts with, while each fits, is spelt as we would spell it, and
/// has `delimiter` after it. One space may come before each. Gives the place after the last delimiter.
pub(crate) fn read_run<N: TryFrom<i64>>(text: &[u8], delimiter: u8, values: &mut Vec<N>) -> usize {
    vectorized!(simd => {
        let (text, delimiter, mut at, mut spare) = (text, delimiter, 0, None);
        loop {
            let window = window(text, at, &mut spare);
            let stretch = Stretch::first_of(simd, window);
            let (digits, delimiters) = (stretch.between(b'0', b'9'), stretch.is(delimiter));
            let starts = delimiters << 1 | 1;
            let spaces = starts & stretch.is(b' ');
            let starts = starts.wrapping_add(spaces);
            let minuses = starts & stretch.is(b'-');
            let mut firsts = starts.wrapping_add(minuses);
            let faults = !(digits | delimiters | spaces | minuses)
                | firsts & (!digits | stretch.is(b'0') & digits >> 1);
            let mut ends = delimiters & faults.wrapping_sub(1) & !faults;
            if ends == 0 {
                return at;
            }
            let mut read = 0;
            while ends != 0 {
                let first = firsts.trailing_zeros() as usize;
                let end = ends.trailing_zeros() as usize;
                let size = whole_number(&window[first % WIDTH..], end - first);
                let is_negative = minuses << 1 >> (first % WIDTH) & 1 == 1;
                let value = size.map(|size| if is_negative { -size } else { size });
                let Some(value) = value.and_then(|it| N::try_from(it).ok()) else { return at + read };
                values.push(value);
                (firsts, ends, read) = (firsts & (firsts - 1), ends & (ends - 1), end + 1);
            }
            at += read;
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_ends_before_the_first_item_that_is_spelt_otherwise() {
        let others = ["", " ", "-", "01", "-01", "1 ", "  1", "- 1", "--1", "1-", "1.0", "+1", "x"];
        let too_large = ["2147483648", "12345678901234567"];
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let numbers: Vec<_> =
                (0..rng.usize(..40)).map(|_| rng.i32(..) >> rng.u32(..32)).collect();
            let spelt = |number| format!("{}{number};", if rng.u8(..4) == 0 { " " } else { "" });
            let run: String = numbers.iter().map(spelt).collect();
            let other = rng.choice([&others[..], &too_large].concat()).unwrap();
            let text = if rng.bool() { format!("{run}{other};5;") } else { format!("{run}5") };
            let mut values = Vec::<i32>::new();
            assert_eq!(read_run(text.as_bytes(), b';', &mut values), run.len(), "{text}");
            assert_eq!(values, numbers);
        }
    }
}
