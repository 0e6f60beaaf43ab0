//! A writer that keeps what its file refuses. A full disk has room again once the nodes' data is deleted, and the
//! history is then whole.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Write};

pub struct Spool<W> {
    file: W,
    refused: VecDeque<u8>,
}

impl<W> Spool<W> {
    pub fn new(file: W) -> Self {
        Self { file, refused: VecDeque::new() }
    }
}

pub fn is_lack_of_space(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

impl<W: Write> Write for Spool<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.refused.is_empty() {
            match self.file.write(bytes) {
                Err(error) if is_lack_of_space(&error) => {}
                written => return written,
            }
        }
        self.refused.write(bytes)
    }

    /// Fails for as long as anything is kept back.
    fn flush(&mut self) -> io::Result<()> {
        while !self.refused.is_empty() {
            match self.file.write(self.refused.as_slices().0)? {
                0 => return Err(ErrorKind::WriteZero.into()),
                written => drop(self.refused.drain(..written)),
            }
        }
        self.file.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Disk {
        bytes: Vec<u8>,
        size: usize,
    }

    impl Write for Disk {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            match self.size - self.bytes.len() {
                0 => Err(ErrorKind::StorageFull.into()),
                free => self.bytes.write(&bytes[..free.min(bytes.len())]),
            }
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    #[test]
    fn what_was_refused_arrives_in_order_once_there_is_room() {
        let mut spool = Spool::new(Disk { bytes: Vec::new(), size: 5 });
        spool.write_all(b"one two ").unwrap();
        spool.file.size = 7;
        spool.write_all(b"three").unwrap();
        assert!(is_lack_of_space(&spool.flush().unwrap_err()));
        spool.file.size = 99;
        spool.flush().unwrap();
        assert_eq!(spool.file.bytes, b"one two three");
    }
}
