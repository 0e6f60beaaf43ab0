//! Gives each key, value or process a number, in order of first appearance.

use foldhash::HashMap;
use highwater_history::jepsen::Datum;

const ABSENT: u32 = u32::MAX;

#[derive(Default)]
pub struct Interner {
    items: Vec<Datum>,
    /// Jepsen counts up from zero, so most items need no hashing. This is never much longer than `items`.
    small: Vec<u32>,
    others: HashMap<Datum, u32>,
}

impl Interner {
    #[inline]
    pub fn find(&self, item: &Datum) -> Option<u32> {
        match small_index(item).and_then(|index| self.small.get(index)) {
            Some(&id) if id != ABSENT => Some(id),
            _ => self.find_other(item),
        }
    }

    /// The item's number. For a new item, `blank()` is appended to `table`, which these numbers index.
    #[inline]
    pub fn intern<T>(&mut self, item: &Datum, table: &mut Vec<T>, blank: impl FnOnce() -> T) -> u32 {
        self.find(item).unwrap_or_else(|| {
            table.push(blank());
            self.add(item)
        })
    }

    pub fn get(&self, id: u32) -> &Datum {
        &self.items[id as usize]
    }

    #[inline(never)]
    fn find_other(&self, item: &Datum) -> Option<u32> {
        self.others.get(item).copied()
    }

    fn add(&mut self, item: &Datum) -> u32 {
        let id = u32::try_from(self.items.len()).expect("a history has under 2^32 values");
        self.items.push(item.clone());
        match small_index(item).filter(|index| *index < 4 * self.items.len() + 16) {
            Some(index) => {
                self.small.resize(self.small.len().max(index + 1), ABSENT);
                self.small[index] = id;
            }
            None => drop(self.others.insert(item.clone(), id)),
        }
        id
    }
}

#[inline]
fn small_index(item: &Datum) -> Option<usize> {
    if let Datum::Integer(number) = item { usize::try_from(*number).ok() } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_keeps_its_number_when_the_small_table_grows_past_it() {
        let (mut interner, mut table) = (Interner::default(), Vec::new());
        let items: Vec<_> =
            [100, -1, i64::MAX].into_iter().chain(0..100).chain(101..200).map(Datum::Integer).collect();
        for (id, item) in (0..).zip(&items).chain((0..).zip(&items)) {
            assert_eq!(interner.intern(item, &mut table, || ()), id);
        }
        assert_eq!(table.len(), items.len());
    }
}
