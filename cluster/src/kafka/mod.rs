//! The `kafka:` targets: unmodified Apache Kafka in KRaft mode.

mod archive;
mod cache;
mod checksums;
mod client;
mod distribution;
mod format;
mod java;
mod maven;
mod quorum;
mod releases;
mod tiered;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use highwater_history::{Replication, Version};
use highwater_interfaces::{Capabilities, Capability, ClusterPlan, Listener, NodePlan, Timeouts};

pub use client::{JavaClient, JavaProgram};
pub use distribution::Distribution;
pub use releases::Releases;

use self::archive::Archive;
use self::format::{Folders, Formatter};
use crate::conditions::ConditionsReader;
use crate::launcher::{Launch, NodeLauncher, TargetProfile};
use crate::layout::{Layout, Site};
use crate::properties::{self, Settings};

const SLACK: Duration = Duration::from_secs(60);

/// A session must outlast a stall while other JVMs start on two cores.
const TIMEOUTS: &[(&str, &str)] = &[
    ("broker.heartbeat.interval.ms", "500"),
    ("broker.session.timeout.ms", "2500"),
    ("controller.socket.timeout.ms", "2500"),
    ("group.initial.rebalance.delay.ms", "0"),
    ("replica.fetch.backoff.ms", "200"),
    ("replica.fetch.wait.max.ms", "250"),
    ("replica.lag.time.max.ms", "2500"),
    ("replica.socket.timeout.ms", "2500"),
    ("socket.connection.setup.timeout.max.ms", "2000"),
    ("socket.connection.setup.timeout.ms", "1000"),
];

/// With no delay, retention would run while the log cleaner starts, and fail. The scenario `retention-at-start` shows it.
const CLEANUP_TIMEOUTS: &[(&str, &str)] = &[("log.initial.task.delay.ms", "5000")];

/// A broker would otherwise exit if a fault kept it from telling the controller of a failed folder for 30 s.
const SEVERAL_LOG_DIRS: &[(&str, &str)] = &[("log.dir.failure.timeout.ms", "600000")];

/// Less memory and fewer threads than a server has.
const SMALL: &[(&str, &str)] = &[
    ("background.threads", "4"),
    ("group.coordinator.threads", "1"),
    ("log.cleaner.dedupe.buffer.size", "2097152"),
    ("log.index.size.max.bytes", "1048576"),
    ("num.io.threads", "4"),
    ("num.network.threads", "2"),
];

/// Timeouts for groups under KIP-848, whose sessions the broker decides.
const GROUP_TIMEOUTS: &[(&str, &str)] = &[
    ("group.consumer.heartbeat.interval.ms", "500"),
    ("group.consumer.min.heartbeat.interval.ms", "500"),
    ("group.consumer.min.session.timeout.ms", "5000"),
    ("group.consumer.session.timeout.ms", "5000"),
];

/// The same for share groups, whose records are also locked for a time.
const SHARE_TIMEOUTS: &[(&str, &str)] = &[
    ("group.share.heartbeat.interval.ms", "500"),
    ("group.share.min.heartbeat.interval.ms", "500"),
    ("group.share.min.record.lock.duration.ms", "5000"),
    ("group.share.min.session.timeout.ms", "5000"),
    ("group.share.record.lock.duration.ms", "5000"),
    ("group.share.session.timeout.ms", "5000"),
];

/// These JVMs live for seconds, so the optimising compiler and a parallel collector cost more than they give.
const QUICK_JVM: &[&str] = &["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"];
const SERVER_JVM: &[&str] = &[
    "-Xms128m",
    "-Xmx512m",
    "-XX:+ExitOnOutOfMemoryError",
    "-Djava.awt.headless=true",
    "-Djava.net.preferIPv4Stack=true",
    "-Duser.timezone=UTC",
];

struct Kafka {
    distribution: Distribution,
    version: Version,
    settings: Settings,
    formatter: Formatter,
    archive: Archive,
    extra_log_dirs: u32,
    has_dynamic_quorum: bool,
    /// The jar of the remote tier's plugin.
    tiered_jar: Option<PathBuf>,
}

fn supported_version(release: &str) -> Result<Version> {
    let version = Version::parse(release).with_context(|| format!("{release:?} is not a Kafka version"))?;
    ensure!(
        version >= Version::OLDEST,
        "Kafka {release} is too old: KRaft needs {} or later",
        Version::OLDEST
    );
    Ok(version)
}

/// The name of a release that is to be fetched goes into a path and into XML.
fn fetchable_version(release: &str) -> Result<Version> {
    ensure!(Version::is_release(release), "{release:?} is not a version such as 4.1.2");
    supported_version(release)
}

/// What this release will be under this plan, and its settings. Needs no jars.
pub fn check_plan(release: &str, plan: &ClusterPlan) -> Result<(TargetProfile, Settings)> {
    let version = supported_version(release)?;
    let level = format::level(plan, release, version)?;
    let elr = plan.elr.unwrap_or(level.elr_by_default());
    ensure!(
        !elr || version.has_elr(),
        "Kafka {release} has no eligible leader replicas; use --elr off, or Kafka 4.0 or later"
    );
    let is_formatted = format!("and this cluster is formatted at {}.{}", level.major, level.minor);
    for (is_needed, is_there, needs) in [
        (elr, Version::has_elr as fn(Version) -> bool, "eligible leader replicas need Kafka 4.0"),
        (plan.needs.shares, Version::has_share_groups, "share groups need Kafka 4.2"),
        (plan.extra_log_dirs > 0, Version::has_several_log_dirs, "--log-dirs needs Kafka 3.7"),
        (plan.tiered, Version::has_tiered_storage, "--tiered needs Kafka 3.6"),
    ] {
        ensure!(!is_needed || is_there(version), "{needs} or later, and this is {release}");
        ensure!(!is_needed || is_there(level), "{needs} or later, {is_formatted}");
    }
    let group_timeouts =
        if plan.needs.groups && version >= Version::new(4, 0) { GROUP_TIMEOUTS } else { &[] };
    let share_timeouts = if plan.needs.shares { SHARE_TIMEOUTS } else { &[] };
    let cleanup_timeouts = if plan.needs.cleanup { CLEANUP_TIMEOUTS } else { &[] };
    let shortened = [TIMEOUTS, cleanup_timeouts, group_timeouts, share_timeouts].concat();
    let mut settings = properties::settings(SMALL);
    if plan.extra_log_dirs > 0 {
        settings.extend(properties::settings(SEVERAL_LOG_DIRS));
    }
    if plan.combined || quorum::is_dynamic(plan, level) {
        settings.extend(properties::settings(quorum::FREQUENT_SNAPSHOTS));
    }
    if plan.tiered {
        settings.extend(tiered::settings(plan));
    }
    settings.extend(plan.node_settings(&shortened));
    Timeouts::check(&settings)?;
    let profile = TargetProfile {
        version: Some(release.to_owned()),
        replication: Replication::Isr,
        elr,
        has_controllers: !plan.combined,
        relayable: true,
        notes_fsyncs: false,
        conditions: plan.needs.clock.then(ConditionsReader::faketime).flatten(),
        timeouts: Timeouts::of_kafka(&settings, SLACK),
        shortened_timeouts: plan.shortened_timeouts(&shortened),
        services: Vec::new(),
    };
    Ok((profile, settings))
}

/// Takes away what the plan's flags, or the `oldest` of its releases, leave no room for.
pub fn limit_capabilities(
    mut all: Capabilities,
    plan: &ClusterPlan,
    oldest: Option<Version>,
) -> Capabilities {
    use Capability::*;
    if plan.upgrade_to.is_none() {
        all =
            all.without(&[ChangeReleases], "{fault} needs a second release, as in --upgrade-to kafka:4.4.0");
    }
    if plan.extra_log_dirs == 0 {
        all = all.without(&[MoveLogDirs, FailLogDirs], "{fault} needs --log-dirs 2 or more");
    }
    let level = plan.metadata_version.as_deref().and_then(Version::leading).or(oldest);
    if let Some(obstacle) = level.and_then(|level| quorum::obstacle(plan, level)) {
        all = all.without(&[ChangeQuorum], obstacle);
    }
    if plan.combined {
        let reason = "{fault} cannot be made with --combined: a voter that comes back with an empty disk can undo \
            what the quorum has committed";
        all = all.without(&[ReplaceDisks], reason);
    }
    all
}

impl Kafka {
    /// Writes the logger's configuration, and returns the option that names it.
    fn logging(&self, site: &Site) -> Result<OsString> {
        let (name, text, prefix) = if self.version.uses_log4j2() {
            ("log4j2.properties", include_str!("log4j2.properties"), "-Dlog4j2.configurationFile=")
        } else {
            ("log4j.properties", include_str!("log4j.properties"), "-Dlog4j.configuration=file:")
        };
        std::fs::write(site.dir.join(name), text)?;
        // The option is a URL. A name relative to the working folder needs no escaping.
        Ok(option(prefix, Path::new(name)))
    }
}

impl NodeLauncher for Kafka {
    fn format(&self, node: &NodePlan, cluster_id: &str, data_dir: &Path) -> Result<()> {
        if self.has_dynamic_quorum && node.roles.is_controller() {
            // Its storage names the other voters, whose addresses are not known yet. See `launch`.
            return Ok(());
        }
        self.formatter.copy_to(node, cluster_id, &Folders::of(node, self.extra_log_dirs, data_dir))
    }

    /// The file holds them with escapes, and a log would show them without.
    fn inserted_values(&self) -> Vec<(String, String)> {
        self.settings.clone().into_iter().collect()
    }

    fn config(&self, layout: &Layout, site: &Site) -> Result<Option<(String, String)>> {
        let mut all =
            properties::server_settings(&self.settings, layout, site, self.version.controllers_advertise())?;
        let node = site.member.plan().context("Kafka has no services")?;
        Folders::of(node, self.extra_log_dirs, &site.data_dir()).name_in(&mut all);
        if self.has_dynamic_quorum {
            quorum::make_dynamic(&mut all, layout);
        }
        if let Some(jar) = &self.tiered_jar {
            tiered::name_plugin(&mut all, jar, layout);
        }
        Ok(Some(properties::server_file(&all)))
    }

    fn launch(&self, layout: &Layout, site: &Site, config_file: &Path) -> Result<Launch> {
        let mut start = vec![self.distribution.java.program.clone().into()];
        start.extend(QUICK_JVM.iter().chain(SERVER_JVM).map(OsString::from));
        start.extend(self.archive.jvm_option(site));
        // The codecs unpack native libraries there, and a killed JVM leaves them behind.
        start.push(option("-Djava.io.tmpdir=", &site.scratch_dir()));
        start.push(self.logging(site)?);
        start.extend([
            "-cp".into(),
            self.distribution.classpath().into(),
            "kafka.Kafka".into(),
            config_file.into(),
        ]);
        let is_voter = self.has_dynamic_quorum && site.endpoint(Listener::Controller).is_some();
        let prepare = Vec::from_iter(is_voter.then(|| {
            let voters = ["--initial-controllers".into(), quorum::initial_voters(layout).into()];
            [self.formatter.command(&layout.cluster_id, config_file), voters.into()].concat()
        }));
        Ok(Launch { prepare, start, working_dir: Some(site.dir.clone()), ..Launch::default() })
    }

    fn learn_from(&self, layout: &Layout) {
        self.archive.learn_from(layout);
    }
}

fn option(prefix: &str, path: &Path) -> OsString {
    [prefix.as_ref(), path.as_os_str()].into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn elr_follows_the_version_unless_the_plan_pins_it() {
        for (release, asked, elr) in [
            ("3.9.2", None, false),
            ("3.9.2", Some(false), false),
            ("4.0.2", None, false),
            ("4.0.2", Some(true), true),
            ("4.1.2", None, true),
            ("4.1.2", Some(false), false),
            ("4.10.0-SNAPSHOT", None, true),
        ] {
            let plan = ClusterPlan { brokers: 3, controllers: 1, elr: asked, ..ClusterPlan::default() };
            assert_eq!(check_plan(release, &plan).unwrap().0.elr, elr, "{release} {asked:?}");
        }
    }
}
