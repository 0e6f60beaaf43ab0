//! A map for keys that mostly arrive one after another, as offsets and values do.

use std::collections::BTreeMap;
use std::ops::Bound;

/// Stores each run of consecutive keys as one vector, so that cost follows the number of entries and never the
/// size of a key.
#[derive(Debug)]
pub struct RunMap<T> {
    runs: BTreeMap<i64, Vec<T>>,
}

impl<T> Default for RunMap<T> {
    fn default() -> Self {
        Self { runs: BTreeMap::new() }
    }
}

impl<T> RunMap<T> {
    pub fn get(&self, key: i64) -> Option<&T> {
        let (start, run) = self.runs.range(..=key).next_back()?;
        run.get(usize::try_from(key.abs_diff(*start)).ok()?)
    }

    pub fn insert(&mut self, key: i64, item: T) {
        if let Some((start, run)) = self.runs.range_mut(..=key).next_back() {
            let index = key.abs_diff(*start);
            if index < run.len() as u64 {
                run[index as usize] = item;
                return;
            }
            if index == run.len() as u64 {
                run.push(item);
                return;
            }
        }
        self.runs.insert(key, vec![item]);
    }

    pub fn iter(&self) -> impl Iterator<Item = (i64, &T)> {
        self.iter_from(i64::MIN)
    }

    /// The entries at or above `key`, in order.
    pub fn iter_from(&self, key: i64) -> impl Iterator<Item = (i64, &T)> {
        let straddling = self.runs.range(..=key).next_back().map(|(start, run)| {
            let skipped = key.abs_diff(*start).min(run.len() as u64) as usize;
            (key, &run[skipped..])
        });
        let later = self.runs.range((Bound::Excluded(key), Bound::Unbounded));
        straddling.into_iter().chain(later.map(|(start, run)| (*start, &run[..]))).flat_map(|(start, run)| {
            run.iter().enumerate().map(move |(index, item)| (start + index as i64, item))
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn key() -> impl Strategy<Value = i64> {
        prop_oneof![8 => -5..40i64, 1 => i64::MAX - 2..=i64::MAX, 1 => i64::MIN..i64::MIN + 3]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn agrees_with_a_plain_map(keys in prop::collection::vec(key(), 0..60), probe in key()) {
            let mut map = RunMap::default();
            let mut plain = BTreeMap::new();
            for (item, key) in keys.into_iter().enumerate() {
                map.insert(key, item);
                plain.insert(key, item);
            }
            prop_assert_eq!(map.get(probe), plain.get(&probe));
            let expected: Vec<_> = plain.range(probe..).map(|(key, item)| (*key, item)).collect();
            prop_assert_eq!(map.iter_from(probe).collect::<Vec<_>>(), expected);
        }
    }
}
