//! The bundled broker and controller: Kafka's wire protocol, replication and failure behaviour, as of 4.1.
//!
//! [`Node`] is the core. It has no sockets, clocks, threads or randomness of its own, so a simulator can
//! drive it. [`serve`] is the thin shell that runs one node as a process. Neither knows about the harness.

mod api;
mod broker;
mod bug;
mod config;
mod context;
mod controller;
mod image;
mod io;
mod link;
mod node;

mod revised;
mod shell;
mod storage;
mod timer;

pub use bug::{BUGS, BugInfo, check_bug};
pub use config::{Address, ConfigError, NodeConfig, check_broker_setting, check_topic_setting};
pub use io::{
    Action, ConnectionId, DiskOp, FilePath, Files, Inbound, Input, LinkId, Outbound, Step, SyncId, Time,
    TopicPartition,
};
pub use node::Node;
pub use shell::serve;
