//! Reads a partition of a service's output topic as a read_committed consumer would, except that an open transaction
//! holds nothing else back.

use std::collections::BTreeMap;

use anyhow::Result;
use highwater_history::{Event, Offset, Partition};
use highwater_wire::batch::{Batch, Marker};

use super::IdFormat;

const RECORDS_PER_EVENT: usize = 1_000;

pub struct Outputs<'a> {
    format: &'a IdFormat,
    pub committed: Vec<(Offset, String)>,
    /// By producer id.
    open: BTreeMap<i64, Vec<(Offset, String)>>,
    pub without_id: u64,
}

impl<'a> Outputs<'a> {
    pub fn new(format: &'a IdFormat) -> Self {
        Self { format, committed: Vec::new(), open: BTreeMap::new(), without_id: 0 }
    }

    /// Returns the ids in it, committed or not.
    pub fn take(&mut self, batch: &Batch) -> Result<&[(Offset, String)]> {
        if let Some(Marker { producer_id, commit, .. }) = Marker::of(batch) {
            let ended = self.open.remove(&producer_id).filter(|_| commit);
            self.committed.extend(ended.into_iter().flatten());
        }
        if batch.is_control() {
            return Ok(&[]);
        }
        let list = if batch.is_transactional() {
            self.open.entry(batch.producer_id()).or_default()
        } else {
            &mut self.committed
        };
        let before = list.len();
        for record in batch.records()? {
            let record = record?;
            match self.format.id_in_output(&record.value.unwrap_or_default()) {
                Some(id) => list.push((record.offset, id)),
                None => self.without_id += 1,
            }
        }
        Ok(&list[before..])
    }

    pub fn into_events(self, partition: Partition) -> Vec<Event> {
        let open = self.open.into_values().flatten().collect();
        let mut events = Vec::new();
        for (records, open) in [(self.committed, false), (open, true)] {
            let event = |part: &[_]| Event::FinalOutputs { partition, records: part.to_vec(), open };
            events.extend(records.chunks(RECORDS_PER_EVENT).map(event));
        }
        events.extend((self.without_id > 0).then(|| Event::NotChecked {
            what: format!("{} of the outputs in partition {partition}", self.without_id),
            why: format!("they are not JSON with the field {:?}", self.format.output_field),
        }));
        events
    }
}

#[cfg(test)]
mod tests {
    use highwater_wire::batch::BatchBuilder;

    use super::*;

    #[test]
    fn aborted_outputs_do_not_count_and_open_ones_are_kept_apart() {
        let format = IdFormat::new(None, "id").unwrap();
        let mut outputs = Outputs::new(&format);
        for (id, end) in [(1, Some(true)), (2, Some(false)), (3, None)] {
            let mut batch = BatchBuilder::new(0).at(id, 0).producer(id, 0, 0).transactional();
            batch.push(None, Some(&format.encode(id as u64)));
            outputs.take(&batch.finish()).unwrap();
            let marker = |commit| Marker { producer_id: id, producer_epoch: 0, commit, coordinator_epoch: 0 };
            end.into_iter()
                .for_each(|commit| drop(outputs.take(&marker(commit).batch(0).finish()).unwrap().to_vec()));
        }
        let event =
            |id: i64, open| Event::FinalOutputs { partition: 0, records: vec![(id, id.to_string())], open };
        assert_eq!(outputs.into_events(0), [event(1, false), event(3, true)]);
    }
}
