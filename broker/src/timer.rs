//! Periodic tasks and retry delays.

use crate::Time;

pub(crate) struct Periodic {
    due: Time,
    period: Time,
}

impl Periodic {
    pub fn new(now: Time, period: Time) -> Self {
        Self::starting_at(now.saturating_add(period), period)
    }

    pub fn starting_at(due: Time, period: Time) -> Self {
        Self { due, period }
    }

    pub fn due(&self) -> Time {
        self.due
    }

    /// True once per period. Periods missed in a pause are not made up for.
    pub fn fire(&mut self, now: Time) -> bool {
        let fires = now >= self.due;
        if fires {
            self.due = now.saturating_add(self.period);
        }
        fires
    }
}

/// Doubles from a few milliseconds up to a limit, so that a brief race costs little and an outage no CPU.
#[derive(Default)]
pub(crate) struct Backoff {
    last: Time,
    until: Option<Time>,
}

impl Backoff {
    const FIRST: Time = Time::from_millis(4);

    pub fn fail(&mut self, now: Time, limit: Time) {
        self.last = (self.last * 2).min(limit).max(Self::FIRST);
        self.until = Some(now + self.last);
    }

    pub fn is_failing(&self) -> bool {
        !self.last.is_zero()
    }

    /// When the delay ends, if that is still to come.
    pub fn until(&self, now: Time) -> Option<Time> {
        self.until.filter(|until| *until > now)
    }
}
