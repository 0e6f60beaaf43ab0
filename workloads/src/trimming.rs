//! The `retention` workload's own doing: DeleteRecords on its first topic, a little behind the high watermark.

use highwater_history::{Event, Offset};
use highwater_wire::protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use highwater_wire::protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse};

use crate::crew::Crew;
use crate::requests::timeout;

pub async fn trim(crew: &Crew<'_>) {
    let world = crew.world;
    for partition in crew.topics.partitions_of(0).cycle() {
        world.clock.sleep(crew.pace.session_timeout).await;
        let known = world
            .journal
            .view()
            .partitions
            .get(&partition)
            .and_then(|it| it.leader().zip(it.high_watermark_since(0)));
        let Some((leader, end)) = known.filter(|_| !crew.is_winding_down.get()) else { continue };
        let before = end * Offset::from(crew.between(40, 90)) / 100;
        let (topic, index) = crew.topics.locate(partition);
        let wanted = DeleteRecordsPartition::default().with_partition_index(index).with_offset(before);
        let request = DeleteRecordsRequest::default()
            .with_timeout_ms(timeout(world).as_millis() as i32 / 2)
            .with_topics(vec![
                DeleteRecordsTopic::default().with_name(topic.clone()).with_partitions(vec![wanted]),
            ]);
        crew.record(Event::DeleteRecords { partition, before });
        // Whatever the answer, those records may now go, and the probes show whether they did.
        let _ = world.wire.ask::<DeleteRecordsResponse>(leader, 1, request, timeout(world)).await;
    }
}
