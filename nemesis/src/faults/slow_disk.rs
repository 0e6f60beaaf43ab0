use highwater_interfaces::{Cluster, DiskFault};

use super::*;

/// Each write and each fsync takes `by` longer.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SlowDisk {
    pub by: Duration,
}

impl FaultType for SlowDisk {
    const PROFILE: Profile = Profile {
        hits: Hits::MostlyBrokers,
        is_masked_by: |other| other.halts_node() || other.layer() == Layer::DiskIo,
        ..Profile::needing(Capability::DegradeDisks)
    };

    fn read(&mut self, options: &mut Options) -> Result<()> {
        self.by = require_by_key(FaultKind::SlowDisk, options.take_bounded_length("by")?)?;
        Ok(())
    }

    fn write(&self, options: &mut Options) {
        options.put_length("by", self.by);
    }

    fn length_to_scale(&mut self) -> Option<&mut Duration> {
        Some(&mut self.by)
    }

    fn draw(&mut self, draw: Draw) {
        self.by = draw.random.percent_of_session(2, 20);
    }

    async fn apply(&self, injection: &mut Injection<'_>) -> Result<Effect> {
        injection
            .on_each_node(|cluster, node| cluster.set_disk_fault(node, Some(DiskFault::Slow(self.by))))
            .await?;
        Ok(Effect::Pending)
    }

    async fn has_taken_effect(&self, injection: &Injection<'_>) -> Result<bool> {
        Ok(injection.on_each_node(Cluster::disk_fault_took_effect).await?.contains(&true))
    }

    async fn undo(&self, injection: &Injection<'_>) -> Result<()> {
        injection.on_each_node(|cluster, node| cluster.set_disk_fault(node, None)).await.map(drop)
    }
}
