//! The `external:` target: a cluster that someone else runs.
//!
//! [`Remote::reach`] connects, [`ExternalAdmin`] reads from it and removes what a run made, and [`ExternalBackend`] is
//! what a run sees. Nothing here touches a broker other than through Kafka's protocol or the user's commands.

mod address;
mod admin;
mod backend;
mod cluster;
mod contact;
mod directory;
mod fault_file;
mod fault_process;
mod fault_record;
mod names;
mod recovery;
mod removal;
mod rights;
mod survey;

use highwater_history::FaultKind;
use highwater_interfaces::{Capabilities, Capability};

pub use address::Address;
pub use admin::ExternalAdmin;
pub use backend::ExternalBackend;
pub use contact::Remote;
pub(crate) use directory::Directory;
pub use fault_file::{Direction, FaultCommands};
pub use names::{Prefix, is_topic_name};
pub use recovery::{RecordedFault, Recovery};
pub use removal::{Leftover, RunResources};
pub use rights::{Acl, Operation, Resource};
pub use survey::{Shape, Survey, TopicSettings};

/// Faults that a relay on this machine makes, between the clients and the cluster.
pub const RELAYED_FAULTS: [FaultKind; 3] = [FaultKind::Partition, FaultKind::Delay, FaultKind::Request];

/// What an external cluster can do with these commands. The cluster is not contacted.
pub fn capabilities(commands: Option<&FaultCommands>) -> Capabilities {
    let reason = "{fault} on an external cluster needs a [{fault}] table in the file of --fault-commands";
    Capabilities::new([Capability::BlockClientTraffic, Capability::InterceptRequests], reason)
        .with_whole_node_faults(commands.into_iter().flat_map(FaultCommands::kinds))
}

/// Whether Kafka's requests show this fault: its broker stops answering, or the others stop listing it.
fn silences_broker(kind: FaultKind) -> bool {
    kind.halts_node() || kind == FaultKind::Partition
}
