//! Runs one node without the harness: `cargo run -p highwater-broker --example node -- server.properties`.

use anyhow::Context;

fn main() -> anyhow::Result<()> {
    highwater_broker::serve(std::env::args_os().nth(1).context("give the path of a server.properties file")?)
}
