mod batch;
mod frame;
mod kraft;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Every prefix of some valid bytes, then copies with a few bytes overwritten.
fn damaged(valid: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let overwritten = (0..2000).map(move |_| {
        let mut copy = valid.to_vec();
        let start = random.random_range(0..copy.len());
        for byte in copy.iter_mut().skip(start).take(random.random_range(1..6)) {
            *byte = [0x7f, 0xff, random.random()][random.random_range(0..3)];
        }
        copy
    });
    (0..valid.len()).map(|length| valid[..length].to_vec()).chain(overwritten)
}
