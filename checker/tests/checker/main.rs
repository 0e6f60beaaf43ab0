//! Small histories with known answers. Most checks have a case that must be found, and the nearest case that a
//! correct Kafka can produce.

mod activity;
mod app;
mod availability;
mod blame;
mod changes;
mod cleanup;
mod compaction;
mod content;
mod copies;
mod cycles;
mod errors;
mod external;
mod extremes;
mod groups;
mod kafka_operations;
mod lookups;
mod losses;
mod metadata;
mod model;
mod operations;
mod order;
mod properties;
mod reference;
mod seeks;
mod shares;
mod stalls;
mod states;
mod story;
mod timestamps;
mod transactions;
mod truncations;
mod verdicts;
mod watermark;
