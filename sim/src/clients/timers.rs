//! A client's timers: what is due now, and when to wake up next.

use super::settings::Settings;
use crate::rng::Rng;
use crate::timeline::{NEVER, Nanos};

pub struct Timers {
    pub now: Nanos,
    pub rng: Rng,
    wake_at: Nanos,
}

impl Timers {
    pub fn new(rng: Rng) -> Self {
        Self { now: 0, rng, wake_at: NEVER }
    }

    /// If `at` has not come, the client is woken when it does.
    pub fn reached(&mut self, at: Nanos) -> bool {
        if at > self.now {
            self.wake_by(at);
        }
        at <= self.now
    }

    pub fn wake_by(&mut self, at: Nanos) {
        self.wake_at = self.wake_at.min(at);
    }

    pub fn take_wake_time(&mut self) -> Nanos {
        std::mem::replace(&mut self.wake_at, NEVER)
    }

    /// `length`, scaled by a percentage in this range.
    pub fn jitter(&mut self, length: Nanos, low: u64, high: u64) -> Nanos {
        (length / 100).saturating_mul(self.rng.between(low, high))
    }

    /// When to try again after this many failures: the wait doubles with each, up to its limit.
    pub fn retry_time(&mut self, failures: u32, settings: &Settings) -> Nanos {
        let doubled = settings.retry_backoff.saturating_mul(1 << failures.saturating_sub(1).min(32));
        self.now + self.jitter(doubled, 80, 120).min(settings.retry_backoff_max)
    }
}
