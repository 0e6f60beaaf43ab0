//! Tells whether the files in a cache folder are still those that were put there.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use openssl::hash::{Hasher, MessageDigest};

/// In the form that `sha1sum --check` reads.
const FILE: &str = "SHA1SUMS";
/// A list without it was cut short.
const LAST_LINE: &str = "# end\n";
/// The record that ends a zip file, and the most that can follow its start.
const ZIP_END: &[u8] = b"PK\x05\x06";
const ZIP_END_BYTES: usize = 22 + u16::MAX as usize;

/// By each file's path within its folder.
pub struct Checksums(BTreeMap<PathBuf, String>);

impl Checksums {
    /// Of the files that are there now.
    pub fn compute(folder: &Path) -> io::Result<Self> {
        let mut sums = BTreeMap::new();
        let mut pending = vec![PathBuf::new()];
        while let Some(within) = pending.pop() {
            for entry in fs::read_dir(folder.join(&within))? {
                let entry = entry?;
                let name = within.join(entry.file_name());
                if entry.file_type()?.is_dir() {
                    pending.push(name);
                } else if name != Path::new(FILE) {
                    sums.insert(name, sha1(&entry.path())?);
                }
            }
        }
        Ok(Self(sums))
    }

    /// None if the folder has no whole list.
    pub fn read(folder: &Path) -> Option<Self> {
        let text = fs::read_to_string(folder.join(FILE)).ok()?;
        let entry = |line: &str| line.split_once("  ").map(|(sum, name)| (name.into(), sum.to_owned()));
        text.strip_suffix(LAST_LINE)?.lines().map(entry).collect::<Option<_>>().map(Self)
    }

    pub fn write(&self, folder: &Path) -> io::Result<()> {
        let lines: String = self.0.iter().map(|(name, sum)| format!("{sum}  {}\n", name.display())).collect();
        fs::write(folder.join(FILE), lines + LAST_LINE)
    }

    /// The files that `folder` lacks, or holds with other bytes.
    pub fn mismatches(&self, folder: &Path) -> Vec<PathBuf> {
        let differs = |name: &Path, sum: &str| !sha1(&folder.join(name)).is_ok_and(|found| found == sum);
        self.0.iter().filter(|(name, sum)| differs(name, sum)).map(|(name, _)| name.clone()).collect()
    }
}

/// Maven's repositories publish SHA-1. It guards against accidental damage only.
pub fn sha1(path: &Path) -> io::Result<String> {
    let mut hasher = Hasher::new(MessageDigest::sha1())?;
    let file = File::open(path)?;
    // A device has no length, and may have no end.
    let length = file.metadata()?.len();
    io::copy(&mut file.take(length), &mut hasher)?;
    Ok(hasher.finish()?.iter().map(|byte| format!("{byte:02x}")).collect())
}

/// A cheap check for a jar that has no checksum.
pub fn is_cut_short(jar: &Path) -> bool {
    let bytes = fs::read(jar).unwrap_or_default();
    !bytes.windows(ZIP_END.len()).rev().take(ZIP_END_BYTES).any(|window| window == ZIP_END)
}
