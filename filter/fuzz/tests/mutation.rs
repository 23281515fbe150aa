//! A short run of each fuzz target on mutations of its seeds. It is seeded, and not guided by coverage.

use std::panic::catch_unwind;

use fastrand::Rng;
use postern_fuzz::TARGETS;

const RUNS: usize = 500;
const PIECES: [&str; 24] = [
    "\"",
    "'",
    "\\",
    "{",
    "}",
    "[",
    "]",
    "(",
    ")",
    ".",
    "%",
    "%2F",
    "/..",
    ";",
    "é",
    "\u{1F600}",
    "\0",
    "\r\n",
    "#",
    "@",
    "|",
    "-1",
    "99999999999999999999",
    "1e999",
];

fn mutation(seeds: &[Vec<u8>], random: &mut Rng) -> Vec<u8> {
    let mut input = random.choice(seeds).unwrap().clone();
    for _ in 0..random.usize(1..4) {
        let start = random.usize(..=input.len());
        let end = (start + random.usize(..4)).min(input.len());
        let other = random.choice(seeds).unwrap();
        let from = random.usize(..other.len());
        let piece = match random.u8(..4) {
            0 => Vec::new(),
            1 => vec![random.u8(..)],
            2 => random.choice(PIECES).unwrap().into(),
            _ => other[from..(from + random.usize(..24)).min(other.len())].to_vec(),
        };
        input.splice(start..end, piece);
    }
    input
}

#[test]
fn every_seed_gets_past_every_check() {
    for target in TARGETS {
        for seed in (target.seeds)() {
            assert!((target.run)(&seed), "{}: {}", target.name, seed.escape_ascii());
        }
    }
}

#[test]
fn no_mutation_of_a_seed_panics() {
    for target in TARGETS {
        let (seeds, mut random, mut taken) = ((target.seeds)(), Rng::with_seed(1), 0);
        for _ in 0..RUNS {
            let input = mutation(&seeds, &mut random);
            let outcome = catch_unwind(|| (target.run)(&input));
            taken +=
                u32::from(outcome.unwrap_or_else(|_| panic!("{}: {}", target.name, input.escape_ascii())));
        }
        assert!(taken > 0, "{} took no input, so the search stopped at its first check", target.name);
    }
}
