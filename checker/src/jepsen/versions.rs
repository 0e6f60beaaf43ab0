//! One key's values: who sent each, whether it was seen, and their order in the log.

use std::collections::BTreeSet;

use highwater_history::Offset;
use highwater_history::jepsen::Datum;

use super::facts::OpId;
use super::interner::Interner;

/// Numbers the values of one key.
pub type ValueId = u32;

const NONE: u32 = u32::MAX;
const UNPLACED: Offset = -1;

pub struct Version {
    /// The lowest offset at which it was seen.
    offset: Offset,
    writer: OpId,
    /// Its position in the log, or its last one if it has several. Positions count only the offsets that have a value.
    rank: u32,
    /// An operation that ended ok sent it.
    pub acknowledged: bool,
    /// An operation that ended ok polled it.
    pub seen: bool,
}

impl Version {
    pub fn offset(&self) -> Option<Offset> {
        Some(self.offset).filter(|offset| *offset != UNPLACED)
    }

    pub fn writer(&self) -> Option<OpId> {
        Some(self.writer).filter(|writer| *writer != NONE)
    }

    pub fn set_writer(&mut self, writer: OpId) {
        self.writer = writer;
    }

    pub fn rank(&self) -> Option<u32> {
        Some(self.rank).filter(|rank| *rank != NONE)
    }
}

#[derive(Default)]
pub struct Versions {
    ids: Interner,
    values: Vec<Version>,
    /// The further offsets of values that were seen at more than one.
    pub copies: BTreeSet<(ValueId, Offset)>,
    /// The value at each position.
    order: Vec<ValueId>,
    /// The offsets at which several values were seen.
    pub disputes: Vec<(Offset, Vec<ValueId>)>,
}

impl Versions {
    #[inline]
    pub fn intern(&mut self, value: &Datum) -> ValueId {
        let blank =
            || Version { offset: UNPLACED, writer: NONE, rank: NONE, acknowledged: false, seen: false };
        self.ids.intern(value, &mut self.values, blank)
    }

    /// Records that a value was seen at an offset. Kafka's clients report an unknown offset as a negative one.
    #[inline]
    pub fn place(&mut self, id: ValueId, offset: Option<Offset>) {
        let Some(offset) = offset.filter(|offset| *offset >= 0) else { return };
        let known = &mut self.values[id as usize].offset;
        if *known == UNPLACED {
            *known = offset;
        } else if *known != offset {
            self.copies.insert((id, offset.max(*known)));
            *known = offset.min(*known);
        }
    }

    /// Ranks the values, once all are placed.
    pub fn close(&mut self) {
        let lowest = self.iter().filter_map(|(id, version)| Some((version.offset()?, id)));
        let mut placed: Vec<_> =
            lowest.chain(self.copies.iter().map(|(id, offset)| (*offset, *id))).collect();
        placed.sort_unstable();
        self.order.reserve_exact(placed.len());
        for conflicts in placed.chunk_by(|a, b| a.0 == b.0) {
            let (offset, mut first) = conflicts[0];
            if conflicts.len() > 1 {
                let mut ids: Vec<_> = conflicts.iter().map(|(_, id)| *id).collect();
                ids.sort_by_key(|id| clojure_set_order(self.value(*id)));
                first = ids[0];
                self.disputes.push((offset, ids));
            }
            self.values[first as usize].rank = self.order.len() as u32;
            self.order.push(first);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (ValueId, &Version)> {
        (0..).zip(&self.values)
    }

    pub fn value(&self, id: ValueId) -> &Datum {
        self.ids.get(id)
    }

    /// Every offset at which a value was placed, in order.
    pub fn offsets(&self, id: ValueId) -> impl DoubleEndedIterator<Item = Offset> {
        let copies = self.copies.range((id, 0)..=(id, Offset::MAX));
        self[id].offset().into_iter().chain(copies.map(|(_, offset)| *offset))
    }

    /// How many positions `to` is after `from`. In order, that is 1, which is also assumed if either has no rank.
    #[inline]
    pub fn step(&self, from: ValueId, to: ValueId) -> i64 {
        self[from].rank().zip(self[to].rank()).map_or(1, |(from, to)| i64::from(to) - i64::from(from))
    }

    /// The values that stand between two others.
    pub fn between(&self, from: ValueId, to: ValueId) -> &[ValueId] {
        let ranks = self[from].rank().zip(self[to].rank());
        ranks.and_then(|(from, to)| self.order.get(from as usize + 1..to as usize)).unwrap_or_default()
    }

    pub fn predecessor(&self, id: ValueId) -> Option<ValueId> {
        Some(self.order[self[id].rank()?.checked_sub(1)? as usize])
    }
}

impl std::ops::Index<ValueId> for Versions {
    type Output = Version;

    #[inline]
    fn index(&self, id: ValueId) -> &Version {
        &self.values[id as usize]
    }
}

impl std::ops::IndexMut<ValueId> for Versions {
    #[inline]
    fn index_mut(&mut self, id: ValueId) -> &mut Version {
        &mut self.values[id as usize]
    }
}

/// If an offset has several values, any could be ranked there. Jepsen takes the first of a Clojure set, and taking the
/// same one makes the counts of skips and cycles agree. Such a set is ordered by the Murmur3 hash of an integer, five
/// bits at a time from the lowest.
fn clojure_set_order(value: &Datum) -> [u32; 7] {
    let hash = match *value {
        Datum::Integer(number) if number != 0 => {
            let mix = |hash: u32, half: u32| {
                let half = half.wrapping_mul(0xCC9E_2D51).rotate_left(15).wrapping_mul(0x1B87_3593);
                (hash ^ half).rotate_left(13).wrapping_mul(5).wrapping_add(0xE654_6B64)
            };
            let hash = mix(mix(0, number as u32), (number >> 32) as u32) ^ 8;
            let hash = (hash ^ (hash >> 16)).wrapping_mul(0x85EB_CA6B);
            let hash = (hash ^ (hash >> 13)).wrapping_mul(0xC2B2_AE35);
            hash ^ (hash >> 16)
        }
        _ => 0,
    };
    std::array::from_fn(|level| (hash >> (5 * level)) & 31)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn orders_integers_as_clojure_prints_a_set_of_them() {
        let mut numbers: Vec<i64> = (0..10).collect();
        numbers.sort_by_key(|number| clojure_set_order(&Datum::Integer(*number)));
        assert_eq!(numbers, [0, 7, 1, 4, 6, 3, 2, 9, 5, 8]);
    }
}
