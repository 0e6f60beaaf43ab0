//! ListOffsets among timestamps that are out of order.

use anyhow::Result;
use highwater_wire::batch::BatchBuilder;

use super::cleanup::delete;
use crate::lab::Lab;
use crate::probe::{ALL, TIMESTAMP, filled};

const MAX_TIMESTAMP: i64 = -3;

pub async fn run(lab: &Lab) -> Result<()> {
    lab.begin("timestamps");
    // The batch at 45 starts the second segment.
    let topic = lab.create("stamped", &[1, 2, 3], &[("segment.ms", "22")]).await?;
    topic.list_offset("newest of an empty log", MAX_TIMESTAMP).await;
    for (index, time) in [20, 10, 40, 30, 45, 5, 45].into_iter().enumerate() {
        topic.produce(&format!("write {index}"), ALL, filled(BatchBuilder::new(TIMESTAMP + time), "a")).await;
    }
    for (suffix, start) in [("", 0), (" from offset 3", 3)] {
        delete(lab, &format!("delete below {start}"), (topic.topic, 1), start).await;
        for time in [0, 10, 25, 35, 45, 46] {
            topic.list_offset(&format!("at {time}{suffix}"), TIMESTAMP + time).await;
        }
        topic.list_offset(&format!("newest{suffix}"), MAX_TIMESTAMP).await;
    }
    Ok(())
}
