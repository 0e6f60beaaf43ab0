//! A class-data archive, which halves the CPU time of a JVM's start.
//!
//! The first cluster's nodes list the classes that they load, so the list covers a real workload. The next run
//! turns it into the archive. It only saves time, so no failure here fails a run.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::{Distribution, cache, option};
use crate::layout::{Layout, Site};

const OLDEST_JAVA: u32 = 17;
const LIST: &str = "classes.lst";
const ARCHIVE: &str = "classes.jsa";

pub enum Archive {
    Unavailable,
    /// The list goes into this cache folder.
    Learning(PathBuf),
    Made(PathBuf),
}

impl Archive {
    pub fn obtain(kafka: &Distribution, progress: &mut dyn FnMut(&str)) -> Result<Self> {
        if kafka.java.major < OLDEST_JAVA {
            return Ok(Self::Unavailable);
        }
        let derived = kafka.derived_dir()?;
        let (list_dir, archive_dir) = (derived.join("class-list"), derived.join("class-archive"));
        if !list_dir.exists() {
            return Ok(Self::Learning(list_dir));
        }
        let made = cache::folder(&archive_dir, progress, |partial, progress| {
            progress(&format!("archiving the classes of Kafka {} for faster starts (once)", kafka.version()));
            let output = Command::new(&kafka.java.program)
                .args(["-Xshare:dump", "-XX:+UseSerialGC", "-Xmx512m"])
                .arg(option("-XX:SharedClassListFile=", &list_dir.join(LIST)))
                .arg(option("-XX:SharedArchiveFile=", &partial.join(ARCHIVE)))
                .arg("-cp")
                .arg(kafka.classpath())
                .output()?;
            // A Java that refuses leaves the folder empty and is not asked again. An interrupted one is.
            anyhow::ensure!(output.status.code().is_some(), "interrupted");
            Ok(())
        });
        let archive = archive_dir.join(ARCHIVE);
        Ok(if made.is_ok() && archive.exists() { Self::Made(archive) } else { Self::Unavailable })
    }

    pub fn jvm_option(&self, site: &Site) -> Option<OsString> {
        match self {
            Self::Unavailable => None,
            Self::Learning(_) => Some(option("-XX:DumpLoadedClassList=", &site.scratch_dir().join(LIST))),
            Self::Made(archive) => Some(option("-XX:SharedArchiveFile=", archive)),
        }
    }

    pub fn learn_from(&self, layout: &Layout) {
        let Self::Learning(list_dir) = self else { return };
        let lists =
            layout.sites.iter().filter_map(|site| fs::read_to_string(site.scratch_dir().join(LIST)).ok());
        let merged = merge(&lists.collect::<Vec<_>>());
        if !merged.is_empty() {
            let _ =
                cache::folder(list_dir, &mut |_| (), |partial, _| Ok(fs::write(partial.join(LIST), merged)?));
        }
    }
}

/// Ids differ from list to list, so they go, along with the lines that refer to them and any that a kill cut short.
fn merge(lists: &[String]) -> String {
    let lines =
        lists.iter().flat_map(|list| list.split_inclusive('\n')).filter_map(|line| line.strip_suffix('\n'));
    let mut seen = HashSet::new();
    lines
        .filter(|line| !line.starts_with('#') && !line.contains(" source: "))
        .map(|line| line.split_once(" id: ").map_or(line, |(class, _)| class))
        .filter(|line| seen.insert(*line))
        .flat_map(|line| [line, "\n"])
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn lists_merge_in_order_without_ids() {
        let first = "# note\na/A id: 0\nb/B id: 1\n@lambda-proxy b/B run\nc/Cut".to_owned();
        let second = "b/B id: 0\nd/D id: 1 super: 0 source: x.jar\ne/E id: 2\n".to_owned();
        assert_eq!(super::merge(&[first, second]), "a/A\nb/B\n@lambda-proxy b/B run\ne/E\n");
    }
}
