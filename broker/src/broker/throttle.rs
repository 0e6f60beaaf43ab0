//! Replication throttles. They hold back only replicas that are outside the ISR.

use crate::Time;

/// Kafka measures a rate over this long, so it forgets even the largest fetch by then.
const WINDOW: Time = Time::from_secs(11);

/// The throttled bytes that a broker last sent or took. It pauses for as long as its rate needs for them.
#[derive(Default)]
pub(super) struct Quota {
    bytes: u64,
    at: Time,
}

impl Quota {
    pub fn record(&mut self, now: Time, bytes: usize) {
        if bytes > 0 {
            let earlier = if self.at == now { self.bytes } else { 0 };
            *self = Self { bytes: earlier + bytes as u64, at: now };
        }
    }

    /// When the pause ends, if that is still to come. The rate is in bytes per second.
    pub fn until(&self, now: Time, rate: u64) -> Option<Time> {
        let pause = Time::from_micros(self.bytes * 1_000_000 / rate.max(1)).min(WINDOW);
        Some(self.at + pause).filter(|until| *until > now)
    }
}
