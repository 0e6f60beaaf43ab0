//! End-to-end tests through the binary.

mod app;
mod bad_input;
mod campaign;
mod campaign_files;
mod campaign_lifecycle;
mod campaign_report;
mod campaign_shards;
mod claims;
mod clients;
mod docker;
mod exec;
mod external;
mod harness;
#[path = "../conformance/held.rs"]
mod held;
mod jepsen;
mod leftovers;
mod lifecycle;
mod manual;
mod page;
mod permissions;
mod random_faults;
mod replay;
mod scenarios;
mod search;
mod secrets;
mod shrink;
mod simulator;
mod stored;
mod surroundings;
mod targets;
mod trust;
mod verify;
mod verify_advice;
mod verify_files;
mod workloads;
