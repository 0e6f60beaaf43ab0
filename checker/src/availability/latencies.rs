//! A histogram of latencies, whose size does not grow with their number.

use std::time::Duration;

/// Each doubling has 16 bins, so a percentile is within about 3% of the truth.
const BIN_BITS: u32 = 4;

#[derive(Clone, Default)]
pub struct Latencies {
    bins: Vec<u64>,
    count: u64,
    longest: Duration,
}

impl Latencies {
    pub fn add(&mut self, latency: Duration) {
        let micros = u64::try_from(latency.as_micros()).unwrap_or(u64::MAX);
        let shift = micros.max(1).ilog2().saturating_sub(BIN_BITS);
        *self.bin(((u64::from(shift) << BIN_BITS) + (micros >> shift)) as usize) += 1;
        (self.count, self.longest) = (self.count + 1, self.longest.max(latency));
    }

    pub fn merge(&mut self, other: &Self) {
        other.bins.iter().enumerate().for_each(|(bin, count)| *self.bin(bin) += count);
        (self.count, self.longest) = (self.count + other.count, self.longest.max(other.longest));
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// In milliseconds, the latency that this share of them did not exceed. A share of 1 is exact.
    pub fn percentile_ms(&self, share: f64) -> f64 {
        let (wanted, mut so_far) = ((self.count as f64 * share).ceil() as u64, 0);
        let bin = self.bins.iter().position(|count| {
            so_far += count;
            so_far >= wanted
        });
        let middle = bin.filter(|_| wanted < self.count).map_or(u128::MAX, |bin| {
            let shift = (bin >> BIN_BITS).saturating_sub(1);
            (((bin - (shift << BIN_BITS)) as u128) << shift) + (1 << shift) / 2
        });
        middle.min(self.longest.as_micros()) as f64 / 1e3
    }

    fn bin(&mut self, bin: usize) -> &mut u64 {
        if self.bins.len() <= bin {
            self.bins.resize(bin + 1, 0);
        }
        &mut self.bins[bin]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_close_at_every_scale() {
        for unit in [1, 37, 100_000] {
            let mut latencies = Latencies::default();
            (1..=1_000).for_each(|step| latencies.add(Duration::from_micros(step * unit)));
            for share in [0.01, 0.5, 0.99] {
                let ratio = latencies.percentile_ms(share) / (share * unit as f64);
                assert!((0.965..1.035).contains(&ratio), "{unit} {share} {ratio}");
            }
            assert_eq!(latencies.percentile_ms(1.0), unit as f64);
        }
    }
}
