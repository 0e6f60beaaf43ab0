//! Rows of numbers, each stored as its difference from the row before, in as few bytes as that takes.

pub struct DeltaLog<const N: usize> {
    bytes: Vec<u8>,
    last: [i64; N],
}

impl<const N: usize> Default for DeltaLog<N> {
    fn default() -> Self {
        Self { bytes: Vec::new(), last: [0; N] }
    }
}

impl<const N: usize> DeltaLog<N> {
    pub fn push(&mut self, row: [i64; N]) {
        for (last, number) in self.last.iter_mut().zip(row) {
            let delta = number.wrapping_sub(std::mem::replace(last, number));
            let mut zigzag = ((delta << 1) ^ (delta >> 63)).cast_unsigned();
            while zigzag >= 0x80 {
                self.bytes.push(zigzag as u8 | 0x80);
                zigzag >>= 7;
            }
            self.bytes.push(zigzag as u8);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = [i64; N]> {
        let mut numbers = self.bytes.split_inclusive(|byte| *byte < 0x80);
        let mut row = [0i64; N];
        std::iter::from_fn(move || {
            for number in &mut row {
                let zigzag = numbers.next()?.iter().rfold(0, |high, byte| high << 7 | u64::from(byte & 0x7f));
                *number = number.wrapping_add((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed());
            }
            Some(row)
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn gives_back_every_row() {
        let rows = [[0, 1], [i64::MAX, -64], [i64::MIN, 64], [-1, 1 << 62], [-1, 0]];
        let mut log = super::DeltaLog::default();
        rows.into_iter().for_each(|row| log.push(row));
        assert_eq!(log.iter().collect::<Vec<_>>(), rows);
    }
}
