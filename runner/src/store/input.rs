//! Opens the files that a user names, any of which may be a pipe or have no end. A history may be of either format,
//! and gzipped.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, bail};
use flate2::bufread::MultiGzDecoder;

use super::HISTORY_FILE;

const STANDARD_INPUT: &str = "-";
const BUFFER_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Highwater,
    Jepsen,
}

type Bytes = Box<dyn BufRead + Send>;

pub struct Input {
    pub format: Format,
    pub bytes: Bytes,
    pub gzip_cut: GzipCut,
}

/// Whether a gzip stream has turned out to lack its end.
#[derive(Clone, Default)]
pub struct GzipCut(Arc<AtomicBool>);

impl GzipCut {
    pub fn was_met(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// The history in a run's folder or a Jepsen store's, or else `path` itself.
pub fn locate(path: &Path) -> Result<PathBuf> {
    if path == STANDARD_INPUT || !path.is_dir() {
        return Ok(path.to_owned());
    }
    let names =
        [HISTORY_FILE, "history.edn"].into_iter().flat_map(|name| [name.to_owned(), format!("{name}.gz")]);
    let found = names.map(|name| path.join(name)).find(|file| file.exists());
    found.with_context(|| format!("{} holds no {HISTORY_FILE} or history.edn, plain or .gz", path.display()))
}

pub fn describe(file: &Path) -> String {
    if file == STANDARD_INPUT { "standard input".to_owned() } else { file.display().to_string() }
}

/// For a file that is parsed as a whole.
pub fn read_whole(path: &Path, limit_mib: u64) -> io::Result<Vec<u8>> {
    let (mut bytes, limit) = (Vec::new(), limit_mib << 20);
    File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(io::Error::new(
            ErrorKind::FileTooLarge,
            format!("it is over the limit of {limit_mib} MiB"),
        ));
    }
    Ok(bytes)
}

pub fn open(file: &Path) -> Result<Input> {
    recognise(stream(file)?)
}

/// The same, and all that is read from it also goes to `copy`.
pub fn open_copying(file: &Path, copy: File) -> Result<Input> {
    recognise(Tee { stream: stream(file)?, copy })
}

fn stream(file: &Path) -> io::Result<Box<dyn Read + Send>> {
    Ok(if file == STANDARD_INPUT { Box::new(io::stdin()) } else { Box::new(File::open(file)?) })
}

fn recognise(stream: impl Read + Send + 'static) -> Result<Input> {
    let gzip_cut = GzipCut::default();
    let (mut start, mut bytes) = peek(stream)?;
    if start.starts_with(&[0x1F, 0x8B]) {
        (start, bytes) = peek(Gunzip { decoder: MultiGzDecoder::new(bytes), cut: gzip_cut.clone() })?;
    }
    let text = start.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&start).trim_ascii_start();
    let format = match text {
        [] if gzip_cut.was_met() => bail!("the gzip stream is cut short before the history begins"),
        [] if start.len() < BUFFER_BYTES => bail!("the file is empty"),
        // A JSON object's first name is a string, where an operation's is a keyword.
        [b'{', rest @ ..] if rest.trim_ascii_start().starts_with(b"\"") => Format::Highwater,
        _ => Format::Jepsen,
    };
    Ok(Input { format, bytes, gzip_cut })
}

/// The first bytes of a stream, and the whole stream again.
fn peek(mut stream: impl Read + Send + 'static) -> io::Result<(Vec<u8>, Bytes)> {
    let mut start = Vec::new();
    (&mut stream).take(BUFFER_BYTES as u64).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(BufReader::with_capacity(BUFFER_BYTES, stream)))))
}

struct Tee {
    stream: Box<dyn Read + Send>,
    copy: File,
}

impl Read for Tee {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.stream.read(buffer)?;
        self.copy.write_all(&buffer[..length])?;
        Ok(length)
    }
}

/// Ends where a cut stream ends, as a plain file would.
struct Gunzip {
    decoder: MultiGzDecoder<Bytes>,
    cut: GzipCut,
}

impl Read for Gunzip {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.cut.was_met() {
            return Ok(0);
        }
        self.decoder.read(buffer).or_else(|error| match error.kind() {
            ErrorKind::UnexpectedEof => {
                self.cut.0.store(true, Ordering::Relaxed);
                Ok(0)
            }
            kind => Err(io::Error::new(kind, format!("cannot unpack the gzip stream: {error}"))),
        })
    }
}
