//! Text in which a quote is written twice, as in CSV.

use fearless_simd::Simd;

use super::scan::Piece;
use super::stretch::{
    Stretch, WIDTH, append_replacing, below, first_of_pairs, vectorized, whole_pairs, window,
};

/// Appends `text`, with each of the bytes `twice` doubled.
#[inline(always)]
pub fn double(text: Piece<'_>, twice: [u8; 2], out: &mut Vec<u8>) {
    let rest = text.after(text.copy_until(|block| block.is(twice[0]) | block.is(twice[1]), out));
    if !rest.is_empty() {
        double_rest(rest, twice, out);
    }
}

#[inline(never)]
fn double_rest(text: Piece<'_>, twice: [u8; 2], out: &mut Vec<u8>) {
    vectorized!(simd => {
        let (text, twice, mut at, mut spare) = (text, twice, 0, None);
        while at < text.len() {
            let window = window(text.padded(), at, &mut spare);
            let marks = Stretch::first_of(simd, window).is_either(twice);
            let pair = |byte| [byte; 2];
            // Two calls, so that the copies of a whole stretch don't wait for a count.
            if text.len() - at < WIDTH {
                return append_replacing::<1, 2>(window, text.len() - at, marks, pair, out);
            }
            append_replacing::<1, 2>(window, WIDTH, marks, pair, out);
            at += WIDTH;
        }
    });
}

/// The place of the first `quote` that isn't doubled, or else the length.
#[inline(never)]
pub fn lone_quote(bytes: &[u8], quote: u8) -> usize {
    vectorized!(simd => walk(simd, bytes, quote, None))
}

/// Gives [`lone_quote`], and appends what is before it with each quote once.
#[inline(never)]
pub fn undouble(bytes: &[u8], quote: u8, out: &mut Vec<u8>) -> usize {
    vectorized!(simd => walk(simd, bytes, quote, Some(out)))
}

#[inline(always)]
fn walk<S: Simd>(simd: S, bytes: &[u8], quote: u8, mut out: Option<&mut Vec<u8>>) -> usize {
    let (mut at, mut spare) = (0, None);
    loop {
        let (window, inside) = (window(bytes, at, &mut spare), below(bytes.len() - at));
        let quotes = Stretch::first_of(simd, window).is(quote) & inside;
        let mut firsts = first_of_pairs(quotes);
        let whole = whole_pairs(&mut firsts);
        let stops = firsts & !(quotes >> 1) | !inside;
        if stops != 0 {
            let count = stops.trailing_zeros() as usize;
            if let Some(out) = out {
                append_replacing::<2, 1>(window, count, firsts, |_| [quote], out);
            }
            return at + count;
        } else if let Some(out) = &mut out {
            append_replacing::<2, 1>(window, whole, firsts, |_| [quote], out);
        }
        at += whole;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubled_text_reads_back_up_to_its_lone_quote() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let density = rng.u8(1..40);
            let letter = |rng: &mut fastrand::Rng| match rng.u8(..density) {
                0 => '"',
                _ => rng.alphabetic(),
            };
            let text: String = (0..rng.usize(..200)).map(|_| letter(&mut rng)).collect();
            let (buffer, mut doubled) = (format!("{text}\"x\""), Vec::new());
            double(Piece::new(buffer.as_bytes(), 0..text.len()), *b"\"\"", &mut doubled);
            assert_eq!(doubled, text.replace('"', "\"\"").as_bytes());

            let (end, mut read) = (doubled.len(), Vec::new());
            doubled.extend(rng.choice(["", "\"", "\",\"\""]).unwrap().bytes());
            assert_eq!(lone_quote(&doubled, b'"'), end);
            assert_eq!(undouble(&doubled, b'"', &mut read), end);
            assert_eq!(read, text.as_bytes());
        }
    }
}
