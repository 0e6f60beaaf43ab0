//! Mutations that keep a history well-formed, so that they reach the checker.

const EDGES: [i128; 8] = [-1, 1 << 31, 1 << 32, 1 << 62, 1 << 63, 1 << 64, -(1 << 31), -(1 << 63)];

/// Changes a number, or moves, copies or drops a line. Half the time it leaves the choice to libFuzzer.
pub fn mutate(data: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    let mut random = fastrand::Rng::with_seed(seed.into());
    let mut lines: Vec<Vec<u8>> =
        data[..size].split_inclusive(|byte| *byte == b'\n').map(Vec::from).collect();
    if lines.is_empty() || random.bool() {
        return libfuzzer_sys::fuzzer_mutate(data, size, max_size);
    }
    let (one, other) = (random.usize(..lines.len()), random.usize(..lines.len()));
    match random.u8(..6) {
        0 => lines.swap(one, other),
        1 => lines.insert(one, lines[other].clone()),
        2 => drop(lines.remove(one)),
        _ => change_a_number(&mut lines[one], &mut random),
    }
    let text = lines.concat();
    let size = text.len().min(max_size);
    data[..size].copy_from_slice(&text[..size]);
    size
}

fn change_a_number(line: &mut Vec<u8>, random: &mut fastrand::Rng) {
    let mut pieces: Vec<&[u8]> =
        line.chunk_by(|one, other| one.is_ascii_digit() == other.is_ascii_digit()).collect();
    let numbers: Vec<usize> = (0..pieces.len()).filter(|at| pieces[*at][0].is_ascii_digit()).collect();
    let Some(at) = random.choice(numbers) else { return };
    let number = match random.bool() {
        true => random.i128(0..8).to_string(),
        false => (EDGES[random.usize(..EDGES.len())] + random.i128(-2..=1)).to_string(),
    };
    pieces[at] = number.as_bytes();
    *line = pieces.concat();
}
