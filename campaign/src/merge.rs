//! Joins the folders of a campaign's shards into one that stands alone.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use highwater_report::campaign::CampaignResult;

use super::log::MANIFEST_FILE;
use super::publish::Publisher;
use super::{CampaignFolder, CampaignLog, Plan};

/// Reads the shards and changes none of them. A missing or unfinished one shows in the verdict; one that is
/// foreign or repeated is an error, since there is no telling which was meant.
pub fn merge(paths: &[PathBuf], out: Option<&Path>) -> Result<CampaignResult> {
    let shards = paths.iter().map(|path| Ok((path.as_path(), read(path)?))).collect::<Result<Vec<_>>>()?;
    let merged = join(&shards)?;
    let (folder, stored) = CampaignFolder::open(out, merged.plan().seed)?;
    let out = folder.path();
    if let Some(stored) = stored {
        let only_grows = stored.manifest.merged
            && merged.plan().difference(stored.plan()).is_none()
            && stored.records().all(|record| merged.holds(record));
        ensure!(
            only_grows,
            "{} holds a campaign that this would overwrite; choose another --out",
            out.display()
        );
    }
    folder.store(&merged)?;
    for (path, shard) in &shards {
        for name in shard.records().map(|record| record.attempt.folder()) {
            let from = path.join(&name);
            copy(&from, &out.join(&name)).with_context(|| format!("cannot copy {}", from.display()))?;
        }
    }
    Publisher::new(&folder).publish(&merged)
}

fn read(path: &Path) -> Result<CampaignLog> {
    ensure!(path.exists(), "{} does not exist", path.display());
    ensure!(
        CampaignLog::is_in(path),
        "{} is not a campaign's folder: it has no {MANIFEST_FILE}",
        path.display()
    );
    CampaignLog::read(path)
}

fn join(shards: &[(&Path, CampaignLog)]) -> Result<CampaignLog> {
    let (first_path, first) = shards.first().context("no folder was given")?;
    let mut parts = Vec::new();
    for (path, shard) in shards {
        if let Some(difference) = difference(first.plan(), shard.plan()) {
            bail!("{} is not of the same campaign as {}: {difference}", path.display(), first_path.display());
        }
        parts.extend(shard.manifest.parts.iter().map(|part| (part.clone(), path.display())));
    }
    parts.sort_by_key(|(part, _)| part.shard);
    if let Some([(part, one), (_, other)]) = parts.windows(2).find(|pair| pair[0].0.shard == pair[1].0.shard)
    {
        bail!(
            "{one} and {other} both hold shard {}/{}; give each shard once",
            part.shard,
            first.plan().shards
        );
    }
    let mut merged =
        CampaignLog::new(first.plan().clone(), parts.into_iter().map(|(part, _)| part).collect(), true);
    shards.iter().flat_map(|(_, shard)| shard.records()).try_for_each(|record| merged.add(record.clone()))?;
    Ok(merged)
}

/// Shards must also agree on how many runs there are, and on how they are judged.
fn difference(ours: &Plan, theirs: &Plan) -> Option<String> {
    ours.difference(theirs)
        .or_else(|| (ours.runs != theirs.runs).then(|| "it was given another --runs".to_owned()))
        .or_else(|| (ours.allow != theirs.allow).then(|| "it was given another --allow".to_owned()))
}

/// Follows no link, since a shard may come from anyone. A shard may also have been shipped without its runs.
fn copy(from: &Path, to: &Path) -> std::io::Result<()> {
    let Ok(found) = fs::symlink_metadata(from) else { return Ok(()) };
    if found.is_dir() {
        fs::create_dir_all(to)?;
        for entry in fs::read_dir(from)? {
            let name = entry?.file_name();
            copy(&from.join(&name), &to.join(&name))?;
        }
    } else if found.is_file() && !fs::metadata(to).is_ok_and(|there| there.len() == found.len()) {
        fs::copy(from, to)?;
    }
    Ok(())
}
