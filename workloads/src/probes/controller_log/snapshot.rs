//! Goes on from a snapshot, when the controller no longer serves the records that it covers.

use anyhow::Result;
use highwater_admin::AdminClient;
use highwater_history::{Epoch, Event, Offset, Source};
use highwater_wire::batch::batches;
use highwater_wire::kraft::MetadataRecord;

use super::{ControllerLog, Unreadable};
use crate::probes::not_checked;

impl ControllerLog<'_> {
    pub(super) async fn skip_to(
        &mut self,
        client: AdminClient<'_>,
        end_offset: Offset,
        epoch: Epoch,
    ) -> Result<()> {
        let snapshot = client.fetch_snapshot(end_offset, epoch, self.quorum_epoch).await?;
        let records = batches(snapshot).map(|batch| self.decode(&batch?)).collect::<Result<Vec<_>, _>>();
        let records = records.map_err(|error| Unreadable(format!("its snapshot: {error}")))?.concat();
        // Before the first read, nothing has happened to the run's topics yet.
        if self.next_offset > 0 {
            let why = format!(
                "the controller had replaced offsets {} to {} of its log with a snapshot before they were read",
                self.next_offset,
                end_offset - 1
            );
            not_checked(self.world, "how some leaders were elected", why);
            self.mark_gap(&records);
        }
        // Brokers first, so that each partition is judged by who is fenced now.
        let (brokers, others) = records.into_iter().partition::<Vec<_>, _>(is_of_broker);
        brokers.into_iter().chain(others).for_each(|record| self.restore(record));
        (self.next_offset, self.last_epoch) = (end_offset, epoch);
        Ok(())
    }

    /// Each partition's state is first recorded as if it had been polled, which tells the checker that changes are missing.
    fn mark_gap(&mut self, records: &[MetadataRecord]) {
        let mut deleted = self.names.clone();
        for record in records {
            if let MetadataRecord::Partition { topic_id, partition, state } = record
                && self.names.contains_key(topic_id)
            {
                deleted.remove(topic_id);
                self.record_from(Source::Metadata, &(*topic_id, *partition), state);
            }
        }
        deleted.into_keys().for_each(|topic_id| self.apply(MetadataRecord::RemoveTopic { topic_id }));
    }

    /// A snapshot repeats what has not changed.
    fn restore(&mut self, record: MetadataRecord) {
        match record {
            MetadataRecord::RegisterBroker(broker)
                if self.broker_epochs.get(&broker.id) == Some(&broker.epoch) =>
            {
                self.world.journal.record(Event::Fenced { node: broker.id, fenced: broker.fenced })
            }
            MetadataRecord::ProducerIds { .. } => {}
            record => self.apply(record),
        }
    }
}

fn is_of_broker(record: &MetadataRecord) -> bool {
    matches!(record, MetadataRecord::RegisterBroker(_))
}
