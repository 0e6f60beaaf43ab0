//! Seeded random numbers, using only integer arithmetic.

use rand::{Rng as _, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::timeline::Nanos;

/// Each part has its own stream, so that one more draw in one part does not shift all the others.
#[derive(Clone, Copy)]
pub enum Stream {
    Conditions = 0x5100,
    Settings,
    Network,
    Machines,
    Clients,
}

pub struct Rng(ChaCha8Rng);

impl Rng {
    pub fn new(seed: u64, stream: Stream) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        rng.set_stream(stream as u64);
        Self(rng)
    }

    /// A separate generator for one of several similar parts, such as one node.
    pub fn fork(&mut self) -> Self {
        Self(ChaCha8Rng::seed_from_u64(self.seed()))
    }

    pub fn seed(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// From `low` to `high`, both included.
    pub fn between(&mut self, low: u64, high: u64) -> u64 {
        low + ((u128::from(self.0.next_u32()) * u128::from(high - low + 1)) >> 32) as u64
    }

    pub fn one_in(&mut self, odds: u64) -> bool {
        self.between(1, odds) == 1
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.between(0, choices.len() as u64 - 1) as usize]
    }
}

/// How long something takes: about `typical`, and now and then up to `spike` longer.
#[derive(Clone, Copy)]
pub struct Latency {
    pub typical: Nanos,
    pub spike: Nanos,
}

impl Latency {
    const SPIKE_ODDS: u64 = 128;

    pub fn sample(self, rng: &mut Rng) -> Nanos {
        let spike = if rng.one_in(Self::SPIKE_ODDS) { rng.between(0, self.spike) } else { 0 };
        rng.between(self.typical / 2, self.typical * 3 / 2) + spike
    }

    pub fn mean(self) -> Nanos {
        self.typical + self.spike / 2 / Self::SPIKE_ODDS
    }
}
