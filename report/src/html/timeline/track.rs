//! A series in time that never outgrows its capacity.
//!
//! When it fills, time is cut into ever wider stretches, and only the lowest, highest and last sample of each
//! stays. So a fall or a peak survives any thinning, though its neighbours do not.

use highwater_history::Stamp;

/// How many samples on each side of a moment [`Track::keep_detail`] saves from thinning.
const DETAIL: usize = 24;
/// Room for the three samples of each of two stretches, which is where widening ends.
const MIN_CAPACITY: usize = 8;

pub struct Sample<T> {
    pub t: Stamp,
    pub item: T,
    /// Its place among all that were pushed.
    index: u64,
    pub level: i64,
    pinned: bool,
}

pub struct Track<T> {
    samples: Vec<Sample<T>>,
    /// For ordinary samples, and as much again for pinned ones.
    capacity: usize,
    stretch: Stamp,
    pushed: u64,
    pinned: usize,
    pin_next: usize,
}

impl<T> Track<T> {
    pub fn new(capacity: usize) -> Self {
        let capacity = capacity.max(MIN_CAPACITY);
        Self { samples: Vec::new(), capacity, stretch: 1_000_000, pushed: 0, pinned: 0, pin_next: 0 }
    }

    pub fn push(&mut self, t: Stamp, level: i64, item: T) {
        let t = self.last().map_or(t, |last| last.t.max(t));
        let pinned = self.pin_next > 0 && self.pinned < self.capacity;
        self.pin_next = self.pin_next.saturating_sub(1);
        self.pinned += usize::from(pinned);
        self.samples.push(Sample { t, item, index: self.pushed, level, pinned });
        self.pushed += 1;
        if self.samples.len() - self.pinned >= 2 * self.capacity + DETAIL {
            let recent = self.samples.split_off(self.samples.len() - DETAIL);
            self.thin();
            self.samples.extend(recent);
        }
    }

    pub fn keep_detail(&mut self) {
        self.pin_next = DETAIL;
        let recent = self.samples.iter_mut().rev().take(DETAIL);
        for sample in recent.filter(|sample| !sample.pinned).take(self.capacity - self.pinned) {
            sample.pinned = true;
            self.pinned += 1;
        }
    }

    pub fn last(&self) -> Option<&Sample<T>> {
        self.samples.last()
    }

    pub fn is_thinned(&self) -> bool {
        self.pushed > (self.capacity + self.pinned) as u64
    }

    /// Each sample that stays, with the number that were dropped just before it.
    pub fn finish(mut self) -> impl Iterator<Item = (u64, Sample<T>)> {
        self.thin();
        let mut next_index = 0;
        self.samples.into_iter().map(move |sample| {
            let dropped = sample.index - next_index;
            next_index = sample.index + 1;
            (dropped, sample)
        })
    }

    fn thin(&mut self) {
        while self.samples.iter().filter(|sample| !sample.pinned).count() > self.capacity {
            let mut stays = Vec::with_capacity(self.samples.len());
            for stretch in self.samples.chunk_by(|one, next| one.t / self.stretch == next.t / self.stretch) {
                let lowest = stretch.iter().min_by_key(|sample| sample.level);
                let highest = stretch.iter().max_by_key(|sample| sample.level);
                let chosen =
                    [lowest, highest, stretch.last()].map(|sample| sample.map(|sample| sample.index));
                let is_chosen =
                    |sample: &Sample<T>| sample.index == 0 || chosen.contains(&Some(sample.index));
                stays.extend(stretch.iter().map(|sample| sample.pinned || is_chosen(sample)));
            }
            let mut stays = stays.into_iter();
            self.samples.retain(|_| stays.next() == Some(true));
            if self.samples.iter().filter(|sample| !sample.pinned).count() > self.capacity {
                self.stretch = self.stretch.saturating_mul(2);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Stamp = 1_000_000_000;

    fn seconds_kept(track: Track<()>) -> Vec<u64> {
        track.finish().map(|(_, sample)| sample.t / SECOND).collect()
    }

    #[test]
    fn a_fall_and_both_ends_survive_thinning() {
        let mut track = Track::new(50);
        for second in 0..100_000 {
            track.push(second * SECOND, if second == 61_234 { 0 } else { second as i64 }, ());
            assert!(track.samples.len() <= 100 + DETAIL);
        }
        let kept = seconds_kept(track);
        assert!((20..=50).contains(&kept.len()), "{kept:?}");
        assert!([0, 61_234, 99_999].iter().all(|second| kept.contains(second)), "{kept:?}");
    }

    #[test]
    fn detail_stays_on_both_sides_of_a_moment() {
        let mut track = Track::new(50);
        for second in 0..100_000 {
            track.push(second * SECOND, 0, ());
            if second == 500 {
                track.keep_detail();
            }
        }
        let kept = seconds_kept(track);
        assert!((477..=524).all(|second| kept.contains(&second)), "{kept:?}");
    }

    #[test]
    fn it_stays_bounded_if_every_moment_matters_and_time_jumps_about() {
        let mut track = Track::new(0);
        for step in 0..10_000_u64 {
            track.push(if step % 2 == 0 { Stamp::MAX } else { step }, step as i64, ());
            track.keep_detail();
        }
        let (dropped, kept): (Vec<_>, Vec<_>) = track.finish().unzip();
        assert!(kept.len() <= 2 * MIN_CAPACITY);
        assert_eq!(dropped.iter().sum::<u64>() + kept.len() as u64, 10_000);
    }
}
