//! The faults: one type in one file for each [`FaultKind`].
//!
//! ```
//! use highwater_history::Cut;
//! use highwater_nemesis::{Role, Step, faults};
//!
//! let step = Step::Fault(faults::Partition { cut: Cut::Peers }.on(Role::Leader).named("old-leader"));
//! assert_eq!(step.to_string(), "partition on leader");
//! ```

mod add_broker;
mod add_partitions;
mod alter_config;
mod change_quorum;
mod client_crash;
mod clock;
mod delay;
mod disk_full;
mod disk_loss;
mod elect;
mod fail_log_dir;
mod fault_type;
mod kill;
mod move_log_dir;
mod partition;
mod pause;
mod power_loss;
mod reassign;
mod recreate_topic;
mod request;
mod retire_broker;
mod slow_disk;
mod stop;
mod upgrade;

use std::time::Duration;

pub use alter_config::Resource;
use anyhow::Result;
pub(crate) use fault_type::{Effect, FaultType, Hits, Loses, Profile};
use highwater_history::{Cut, Discard, FaultKind, Layer, NodeId, Target};
use highwater_interfaces::{Capabilities, Capability, View, World};
pub use reassign::Replicas;

use crate::active::Injection;
use crate::operations::{Operation, Stage};
use crate::options::{Options, require_by_key};
use crate::random::{Draw, RandomPlan};
use crate::{FaultStep, Role, Step};

/// Declares [`Fault`], with a variant for each of these types. Each has the name of its [`FaultKind`].
macro_rules! faults {
    ($($module:ident::$name:ident,)+) => {
        $(pub use $module::$name;)+

        /// A fault with its options.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Fault {
            $($name($name),)+
        }

        $(impl $name {
            /// The step that applies this fault to the nodes with this role.
            pub fn on(self, role: Role) -> FaultStep {
                Fault::$name(self).on(role)
            }
        })+

        /// With its default options.
        impl From<FaultKind> for Fault {
            fn from(kind: FaultKind) -> Self {
                match kind { $(FaultKind::$name => Self::$name($name::default()),)+ }
            }
        }

        pub(crate) fn profile(kind: FaultKind) -> Profile {
            match kind { $(FaultKind::$name => $name::PROFILE,)+ }
        }

        impl Fault {
            pub fn kind(&self) -> FaultKind {
                match self { $(Self::$name(_) => FaultKind::$name,)+ }
            }
        }

        /// Evaluates `$body` with `$inner` bound to the value inside a [`Fault`], whichever its type is.
        macro_rules! with_inner {
            ($fault:expr, $inner:ident => $body:expr) => {
                match $fault { $($crate::faults::Fault::$name($inner) => $body,)+ }
            };
        }
        pub(crate) use with_inner;
    };
}

faults! {
    add_broker::AddBroker,
    add_partitions::AddPartitions,
    alter_config::AlterConfig,
    change_quorum::ChangeQuorum,
    client_crash::ClientCrash,
    clock::Clock,
    delay::Delay,
    disk_full::DiskFull,
    disk_loss::DiskLoss,
    elect::Elect,
    fail_log_dir::FailLogDir,
    kill::Kill,
    move_log_dir::MoveLogDir,
    partition::Partition,
    pause::Pause,
    power_loss::PowerLoss,
    reassign::Reassign,
    recreate_topic::RecreateTopic,
    request::Request,
    retire_broker::RetireBroker,
    slow_disk::SlowDisk,
    stop::Stop,
    upgrade::Upgrade,
}

impl Fault {
    /// The step that applies this fault to the nodes with this role.
    pub fn on(self, role: Role) -> FaultStep {
        FaultStep { fault: self, on: role, partition: 0, name: None, optional: false }
    }

    /// The traffic that it acts on, if it is a network fault.
    pub fn cut(&self) -> Option<Cut> {
        with_inner!(self, fault => fault.cut())
    }
}

/// Why a cluster with these capabilities cannot make this kind of fault, with the fix. None if it can.
pub fn why_unavailable(kind: FaultKind, capabilities: &Capabilities) -> Option<String> {
    // A whole-node fault on the network still needs the relay, for the clients' side of its cut.
    let needs_nothing = capabilities.has_whole_node_fault(kind) && !kind.has_cut();
    capabilities.why_missing(profile(kind).needs.filter(|_| !needs_nothing)?, kind)
}
