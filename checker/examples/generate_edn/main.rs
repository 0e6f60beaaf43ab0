//! Writes a Jepsen history to stdout, for `python3 scripts/measure checker`.
//!
//! Usage: `generate_edn OPERATIONS [anomalous] [tangled]`

mod world;

use std::io::{BufWriter, Write};

use world::{Shape, generate};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let operations =
        arguments.next().ok_or("usage: generate_edn OPERATIONS [anomalous] [tangled]")?.parse()?;
    let mut shape = Shape { operations, seed: 1, writes_to_a_key: 500, anomalous: 0.0, tangled: false };
    for word in arguments {
        match &*word {
            "anomalous" => shape.anomalous = 0.1,
            "tangled" => shape.tangled = true,
            _ => return Err(format!("unknown shape {word:?}").into()),
        }
    }
    let mut out = BufWriter::new(std::io::stdout().lock());
    generate(shape, &mut out)?;
    Ok(out.flush()?)
}
