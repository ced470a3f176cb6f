//! Guesses which columns of a row group a dictionary would shrink.
//!
//! The `parquet` crate gives a dictionary up only when it passes a size, which few columns of one
//! row group reach. Hashing values that seldom repeat takes most of its time, and enlarges the file.

use std::collections::HashSet;

use connector_core::arrow::array::cast::AsArray;
use connector_core::arrow::array::{Array, ArrayRef, downcast_primitive_array};
use connector_core::arrow::buffer::ToByteSlice;
use connector_core::arrow::schema::DataType as Arrow;

use crate::conversion::items_of;

/// Of `n` values, `SAMPLE * sqrt(n)` are looked at. If they're drawn from `n / 4` different ones,
/// which is about where a dictionary earns its cost, the sample holds about `REPEATS` repeats.
const SAMPLE: usize = 3;
const REPEATS: usize = 2 * SAMPLE * SAMPLE;
/// Long values are compared by their last bytes.
const TAIL: usize = 64;

/// For each leaf of a column that comes in `pieces`, whether its values repeat enough.
pub fn pays<'a>(pieces: impl Iterator<Item = &'a ArrayRef>) -> Vec<bool> {
    let mut leaves: Vec<Vec<ArrayRef>> = Vec::new();
    for piece in pieces {
        let mut number = 0;
        each_leaf(piece, &mut |leaf| {
            leaves.resize_with(leaves.len().max(number + 1), Vec::new);
            leaves[number].push(leaf.clone());
            number += 1;
        });
    }
    leaves.iter().map(|pieces| repeats(pieces)).collect()
}

fn each_leaf(column: &ArrayRef, visit: &mut impl FnMut(&ArrayRef)) {
    match column.data_type() {
        Arrow::List(_) | Arrow::Map(..) => each_leaf(&items_of(column).1, visit),
        Arrow::Struct(_) => column.as_struct().columns().iter().for_each(|it| each_leaf(it, visit)),
        _ => visit(column),
    }
}

fn repeats(pieces: &[ArrayRef]) -> bool {
    let rows: usize = pieces.iter().map(|piece| piece.len()).sum();
    let values = rows - pieces.iter().map(|piece| piece.null_count()).sum::<usize>();
    // Striding over the NULLs too leaves the same share of the values in the sample.
    let mut places = sample(rows, 2 * values.isqrt() / SAMPLE).peekable();
    let (mut seen, mut repeats, mut passed) =
        (HashSet::with_capacity(SAMPLE * values.isqrt()), 0, 0);
    for piece in pieces {
        while let Some(place) = places.next_if(|place| *place < passed + piece.len()) {
            if piece.is_valid(place - passed) {
                let value = bytes(piece, place - passed);
                let tail = &value[value.len().saturating_sub(TAIL)..];
                repeats += usize::from(!seen.insert(tail));
            }
            if repeats == REPEATS {
                return true;
            }
        }
        passed += piece.len();
    }
    false
}

/// Two neighbours out of each `stride` rows, so that runs show, at changing places, so that cycles do.
fn sample(rows: usize, stride: usize) -> impl Iterator<Item = usize> {
    let stride = stride.max(2);
    (0..rows).step_by(stride).flat_map(move |start| {
        let scattered =
            (start as u64).wrapping_mul(start as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let first = start + (scattered >> 33) as usize % (stride - 1);
        [first, first + 1]
    })
}

fn bytes(leaf: &dyn Array, row: usize) -> &[u8] {
    downcast_primitive_array! {
        leaf => leaf.values()[row].to_byte_slice(),
        Arrow::Utf8 => leaf.as_string::<i32>().value(row).as_bytes(),
        Arrow::Binary => leaf.as_binary::<i32>().value(row),
        Arrow::FixedSizeBinary(_) => leaf.as_fixed_size_binary().value(row),
        // Booleans, which never have a dictionary.
        _ => &[],
    }
}
