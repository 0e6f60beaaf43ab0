//! An ordered map for keys that mostly arrive in rising order, as offsets do.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

const RUN_LENGTH: usize = if cfg!(test) { 4 } else { 256 };

/// Keeps its entries in short sorted runs, and stores a run's keys only if they have gaps. So cost follows the
/// number of entries and never the size of a key.
#[derive(Debug)]
pub struct RunMap<T> {
    runs: Vec<Run<T>>,
    by_floor: BTreeMap<i64, usize>,
    /// The run that was used last, which is nearly always the one needed next.
    recent: AtomicUsize,
}

#[derive(Debug)]
struct Run<T> {
    /// Every key from `floor` to `ceiling` belongs here. Together the runs cover all keys.
    floor: i64,
    ceiling: i64,
    keys: Keys,
    items: Vec<T>,
}

#[derive(Debug)]
enum Keys {
    ConsecutiveFrom(i64),
    Listed(Vec<i64>),
}

impl<T> Default for RunMap<T> {
    fn default() -> Self {
        Self { runs: Vec::new(), by_floor: BTreeMap::new(), recent: AtomicUsize::new(0) }
    }
}

impl<T> RunMap<T> {
    #[inline]
    pub fn get(&self, key: i64) -> Option<&T> {
        let run = &self.runs[self.run_of(key)?];
        run.items.get(run.search(key).ok()?)
    }

    pub fn insert(&mut self, key: i64, item: T) {
        let index = self.run_of(key).unwrap_or_else(|| {
            self.add(Run {
                floor: i64::MIN,
                ceiling: i64::MAX,
                keys: Keys::ConsecutiveFrom(key),
                items: Vec::new(),
            })
        });
        let run = &mut self.runs[index];
        match run.search(key) {
            Ok(at) => run.items[at] = item,
            Err(at) if run.items.len() < RUN_LENGTH => run.insert(at, key, item),
            Err(at) => {
                // Rising keys leave full runs behind them.
                let upper = run.split_off(if at == RUN_LENGTH { at } else { RUN_LENGTH / 2 });
                self.add(upper);
                self.insert(key, item);
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (i64, &T)> {
        self.iter_from(i64::MIN)
    }

    /// The entries at or above `key`, in order.
    pub fn iter_from(&self, key: i64) -> impl Iterator<Item = (i64, &T)> {
        let starts =
            std::iter::successors(Some(key), |key| self.runs[self.run_of(*key)?].ceiling.checked_add(1));
        starts.map_while(|key| Some((key, &self.runs[self.run_of(key)?]))).flat_map(|(key, run)| {
            let (Ok(first) | Err(first)) = run.search(key);
            (first..run.items.len()).map(|at| (run.key(at), &run.items[at]))
        })
    }

    #[inline]
    fn run_of(&self, key: i64) -> Option<usize> {
        let recent = self.recent.load(Relaxed);
        let run = self.runs.get(recent)?;
        if (run.floor..=run.ceiling).contains(&key) {
            return Some(recent);
        }
        let (_, index) = self.by_floor.range(..=key).next_back()?;
        self.recent.store(*index, Relaxed);
        Some(*index)
    }

    fn add(&mut self, run: Run<T>) -> usize {
        let index = self.runs.len();
        self.by_floor.insert(run.floor, index);
        self.runs.push(run);
        index
    }
}

impl<T> Run<T> {
    #[inline]
    fn key(&self, at: usize) -> i64 {
        match &self.keys {
            Keys::ConsecutiveFrom(first) => first + at as i64,
            Keys::Listed(keys) => keys[at],
        }
    }

    /// Where the key is, or else where it would go.
    #[inline]
    fn search(&self, key: i64) -> Result<usize, usize> {
        let length = self.items.len();
        match &self.keys {
            Keys::ConsecutiveFrom(first) if key < *first => Err(0),
            Keys::ConsecutiveFrom(first) if key.abs_diff(*first) < length as u64 => {
                Ok((key - first) as usize)
            }
            Keys::Listed(keys) if keys.last() >= Some(&key) => keys.binary_search(&key),
            _ => Err(length),
        }
    }

    fn insert(&mut self, at: usize, key: i64, item: T) {
        match &mut self.keys {
            keys if self.items.is_empty() => *keys = Keys::ConsecutiveFrom(key),
            Keys::ConsecutiveFrom(first) if first.checked_add(self.items.len() as i64) == Some(key) => {}
            Keys::ConsecutiveFrom(_) => {
                let mut keys = Vec::with_capacity(self.items.capacity());
                keys.extend((0..self.items.len()).map(|at| self.key(at)));
                keys.insert(at, key);
                self.keys = Keys::Listed(keys);
            }
            Keys::Listed(keys) => keys.insert(at, key),
        }
        self.items.insert(at, item);
    }

    /// Keeps the first `kept` entries, and hands over all the keys above them.
    fn split_off(&mut self, kept: usize) -> Self {
        let last_kept = self.key(kept - 1);
        let keys = match &mut self.keys {
            Keys::ConsecutiveFrom(_) => Keys::ConsecutiveFrom(last_kept + 1),
            Keys::Listed(keys) => Keys::Listed(keys.split_off(kept)),
        };
        let mut items = Vec::with_capacity(RUN_LENGTH);
        items.extend(self.items.drain(kept..));
        Self { floor: last_kept + 1, ceiling: std::mem::replace(&mut self.ceiling, last_kept), keys, items }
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
        fn agrees_with_a_plain_map(keys in prop::collection::vec((key(), 1..8i64), 0..30), probe in key()) {
            let mut map = RunMap::default();
            let mut plain = BTreeMap::new();
            let runs = keys.into_iter().flat_map(|(first, length)| first..=first.saturating_add(length - 1));
            for (item, key) in runs.enumerate() {
                map.insert(key, item);
                plain.insert(key, item);
            }
            prop_assert_eq!(map.get(probe), plain.get(&probe));
            let expected: Vec<_> = plain.range(probe..).map(|(key, item)| (*key, item)).collect();
            prop_assert_eq!(map.iter_from(probe).collect::<Vec<_>>(), expected);
        }
    }
}
