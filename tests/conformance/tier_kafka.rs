//! The script on both targets. Needs Java, and Maven on first use.

use std::path::Path;

use anyhow::Result;
use highwater_cluster::{ProcessCluster, ResolvedTarget, TargetSpec};
use highwater_interfaces::{Cluster, ClusterPlan};

use crate::lab::Lab;
use crate::script::{self, BROKER_SETTINGS, LANDMARKS};
use crate::transcript::{Transcript, UNOBSERVED};
use crate::{HIGHWATER, KAFKA_VERSION};

#[test]
#[ignore = "tier: kafka"]
fn the_bundled_broker_answers_as_kafka_does() -> Result<()> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("conformance");
    if folder.exists() {
        std::fs::remove_dir_all(&folder)?;
    }
    let (kafka_folder, bundled_folder) = (folder.join("kafka"), folder.join("bundled"));
    let kafka = resolve(&TargetSpec::KafkaVersion(KAFKA_VERSION.to_owned()))?;
    let bundled = resolve(&TargetSpec::Bundled)?;
    // The script spends its time waiting out timeouts, so the two targets wait side by side.
    let both =
        futures::future::join(transcribe(&kafka, &kafka_folder), transcribe(&bundled, &bundled_folder));
    let (kafka, bundled) = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(both);
    let (kafka, bundled) = (kafka?, bundled?);

    let (gaps, differences) = (kafka.gaps(LANDMARKS), Transcript::differences(&kafka, &bundled));
    assert!(
        gaps.is_empty() && differences.is_empty(),
        "{} differences:\n{}\n\n{} gaps in Kafka's transcript:\n{}\n\nTranscripts and logs are in {}",
        differences.len(),
        differences.join("\n"),
        gaps.len(),
        gaps.join("\n"),
        folder.display()
    );
    Ok(())
}

fn resolve(spec: &TargetSpec) -> Result<ResolvedTarget> {
    let broker_config = BROKER_SETTINGS.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    let plan =
        ClusterPlan { brokers: 3, controllers: 1, elr: Some(true), broker_config, ..ClusterPlan::default() };
    ResolvedTarget::new(spec, &plan, HIGHWATER.into(), &mut |step| eprintln!("{step}"))
}

async fn transcribe(target: &ResolvedTarget, folder: &Path) -> Result<Transcript> {
    std::fs::create_dir_all(folder)?;
    let lab = Lab::new(ProcessCluster::start(target, None, folder, None).await?);
    let outcome = script::run(&lab).await;
    lab.begin("end");
    lab.note(
        "script",
        outcome.map_or_else(|error| format!("{UNOBSERVED}: {error:#}"), |()| "complete".into()),
    );
    lab.note("nodes that ended by themselves", lab.cluster.take_exits().len());
    lab.cluster.shutdown().await?;
    let transcript = lab.transcript.take();
    std::fs::write(folder.join("transcript.txt"), transcript.to_string())?;
    Ok(transcript)
}
