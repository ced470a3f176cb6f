use std::sync::{Mutex, PoisonError};

use uuid::Uuid;

use super::prelude::*;

builtins! {
    "RAND", "RAND([seed])", "A random `DOUBLE` from 0 up to 1. A constant seed gives Java's sequence, which workers share.",
        |call| {
            let signature = call.takes_optional(&[], &[P::Integer])?;
            let source = Source::new(call, call.arguments.len() == 1);
            Ok(signature.rows(T::Double, move |row, out| out.double(source.draw(row, Random::double))).volatile())
        };
    "RAND_INTEGER", "RAND_INTEGER([seed, ]bound)", "A random `INT` from 0 up to `bound`.", integer;
    "UUID", "UUID()", "A random UUID of version 4.", |call| {
        let body = |_: Row<'_>, out: &mut Output| {
            out.text(&*Uuid::new_v4().hyphenated().encode_lower(&mut Uuid::encode_buffer()))
        };
        Ok(call.takes(&[])?.rows(T::Char(36), body).volatile())
    };
}

fn integer(call: &Call<'_>) -> Binding {
    let signature = call.takes_optional(&[P::Integer], &[P::Integer])?;
    let last = call.arguments.len() - 1;
    let source = Source::new(call, last == 1);
    let bound = signature.rows(T::Int, move |row, out| match row.int(last) {
        bound @ 1..=0x7FFF_FFFF => out.int(source.draw(row, |random| random.below(bound as u64))),
        bound => Err(Failure::new(format!("the bound must be a positive INT, not {bound}"))),
    });
    Ok(bound.volatile())
}

/// Where a call's numbers come from.
enum Source {
    Unseeded,
    Sequence(Mutex<Random>),
    SeedOfEachRow,
}

impl Source {
    fn new(call: &Call<'_>, is_seeded: bool) -> Self {
        match call.constant_int(0) {
            _ if !is_seeded => Self::Unseeded,
            Some(seed) => Self::Sequence(Mutex::new(Random::new(seed))),
            None => Self::SeedOfEachRow,
        }
    }

    fn draw<N>(&self, row: Row<'_>, draw: impl Fn(&mut Random) -> N) -> N {
        match self {
            Self::Unseeded => draw(&mut Random::new(fastrand::i64(..))),
            Self::Sequence(shared) => {
                draw(&mut shared.lock().unwrap_or_else(PoisonError::into_inner))
            }
            Self::SeedOfEachRow => draw(&mut Random::new(row.int(0))),
        }
    }
}

/// The generator that the documentation of `java.util.Random` specifies.
struct Random(u64);

impl Random {
    const MULTIPLIER: u64 = 0x5_DEEC_E66D;

    fn new(seed: i64) -> Self {
        Self(seed as u64 ^ Self::MULTIPLIER)
    }

    fn bits(&mut self, count: u32) -> u64 {
        self.0 = self.0.wrapping_mul(Self::MULTIPLIER).wrapping_add(11) % (1 << 48);
        self.0 >> (48 - count)
    }

    fn double(&mut self) -> f64 {
        (self.bits(26) << 27 | self.bits(27)) as f64 / (1u64 << 53) as f64
    }

    fn below(&mut self, bound: u64) -> u64 {
        loop {
            match self.bits(31) {
                bits if bound.is_power_of_two() => return (bits * bound) >> 31,
                bits if bits - bits % bound + bound <= 1 << 31 => return bits % bound,
                _ => {}
            }
        }
    }
}
