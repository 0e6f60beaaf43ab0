use std::path::PathBuf;
use std::process::ExitCode;
use std::str::FromStr;
use std::time::SystemTime;

use anyhow::{Result, anyhow, bail, ensure};
use highwater_checker::Verdict;
use highwater_history::Target;
use highwater_nemesis::Length;
use highwater_report::verify::{self as views, Input, Outcome, Ran, Verified, VerifyResult};
use highwater_settings::{Client, Configuration, Options, Platform, Reading, Version};

use crate::flags::{BenchFlags, ConnectionFlags, Output};
use crate::run::{Bench, JUNIT_FILE, PAGE_FILE, RESULT_FILE, SUMMARY_FILE, prepare};
use crate::scenario::{ClientChoice, Scenario, Switch};
use crate::stderr::say;
use crate::target::release;
use crate::verify::{Hazard, Setup, Trials, differences, propose, read_live_topic};

/// Each replica is a broker on this machine.
const MAX_REPLICAS: u32 = 9;

#[derive(clap::Args)]
#[command(after_help = format!(
    "Hazards:\n{}\nExit codes: 0 no required hazard loses records, 1 one does, 2 bad usage or input, 3 inconclusive.",
    Hazard::ALL.iter().map(|hazard| format!("  {hazard:23}{}\n", hazard.description())).collect::<String>()
))]
pub struct VerifyArgs {
    /// Properties of brokers and clients, Docker Compose, Strimzi, Spring, or the output of kafka-topics and
    /// kafka-configs, in any mix.
    #[arg(value_name = "FILE", required_unless_present = "from")]
    files: Vec<PathBuf>,
    /// Copy the settings of --topic from the cluster at external:HOST:PORT. The hazards still run on this machine.
    #[arg(long, value_name = "TARGET")]
    from: Option<String>,
    /// [default: each distinct topic configuration]
    #[arg(long, value_name = "NAME")]
    topic: Option<String>,
    /// The active Spring profiles [default: those that the files activate].
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    profile: Vec<String>,
    /// java or librdkafka [default: as the keys tell, or else java].
    #[arg(long)]
    client: Option<Client>,
    /// The version that you run [default: the one in the files].
    #[arg(long, value_name = "VERSION")]
    kafka_version: Option<Version>,
    /// Whose broker defaults apply: apache or msk [default: apache].
    #[arg(long)]
    platform: Option<Platform>,
    /// Whether your cluster has eligible leader replicas [default: off, or as --from tells].
    #[arg(long, value_name = "on|off")]
    elr: Option<Switch>,
    /// How many zones the brokers are spread over [default: as broker.rack tells].
    #[arg(long, value_name = "N")]
    zones: Option<u32>,
    /// The hazards that must lose nothing, or all [default: those of --hazards, or else all but the last four].
    #[arg(long, value_name = "LIST")]
    require: Option<HazardList>,
    /// Run only these hazards.
    #[arg(long, value_name = "LIST")]
    hazards: Option<HazardList>,
    /// Flush the page cache this often, as a kernel does [default: never, the worst case].
    #[arg(long, value_name = "T")]
    writeback: Option<Length>,
    /// Show the effective settings, and stop.
    #[arg(long)]
    no_run: bool,
    /// Do not look for the changes that would prevent each loss.
    #[arg(long)]
    no_proposals: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    bench: BenchFlags,
    #[command(flatten)]
    connection: ConnectionFlags,
}

#[derive(Clone)]
enum HazardList {
    All,
    Named(Vec<Hazard>),
}

impl FromStr for HazardList {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let named = || text.split(',').map(|name| name.trim().parse()).collect::<Result<_, _>>();
        Ok(if text == "all" {
            Self::All
        } else {
            Self::Named(named().map_err(|error| anyhow!("{error}, all"))?)
        })
    }
}

/// One configuration's hazards, as far as they can be run here.
struct Plan {
    setup: Setup,
    hazards: Vec<Hazard>,
    not_tested: Vec<(&'static str, String)>,
}

pub fn verify(args: &VerifyArgs) -> Result<ExitCode> {
    let options = args.options()?;
    // The file that connects to the cluster also says how its user's producer writes.
    let files: Vec<_> = args.files.iter().chain(&args.connection.client_properties).cloned().collect();
    let reading = highwater_settings::read(&files, &options)?;
    let elr = args.elr.map_or(options.live.is_some_and(|live| live.elr), |Switch(on)| on);
    let has_elr =
        reading.version.as_ref().is_none_or(|(version, _)| !version.is_before(4, 0)) && !reading.zookeeper;
    ensure!(has_elr || !elr, "--elr on needs Kafka 4.0 or later, and these settings are of an older one");
    let mut result = unverified(&reading, elr);
    let mut base = args.bench.scenario()?;
    base.writeback = args.writeback;
    let seed = base.seed.unwrap_or_default();
    let open_bench = || Bench::open(args.bench.out.as_deref(), seed, args.bench.jobs());
    if args.no_run {
        return conclude(
            result,
            args.bench.out.as_ref().map(|_| open_bench()).transpose()?.as_ref(),
            &args.output,
        );
    }

    let java = (reading.client == Client::Java).then(|| use_java(&mut base));
    let mut target = None;
    let plans = reading
        .configurations
        .iter()
        .map(|configuration| args.plan(&reading, configuration, elr, &base, &mut target));
    let plans = plans.collect::<Result<Vec<_>>>()?;
    let Some(target) = target else { bail!("none of the chosen hazards applies to these settings") };
    let has_elr = has_elr && release(&target).is_some_and(|version| !version.is_before(4, 0));
    result.warnings.extend(plans[0].setup.caveat());
    let (bench, required) = (open_bench()?, args.required());
    say("Folder", &bench.folder.path().display().to_string());
    for (number, (plan, verified)) in (1..).zip(plans.iter().zip(&mut result.configurations)) {
        let prefix = if plans.len() > 1 { format!("{number}-") } else { String::new() };
        let trials = Trials { bench: &bench, base: &base, required: &required, prefix };
        verified.not_tested.clone_from(&plan.not_tested);
        verified.hazards = bench.each(&plan.hazards, |hazard| {
            let result = trials.run(*hazard, &plan.setup, "");
            say(result.outcome.name(), &format!("{}{hazard}", trials.prefix));
            (hazard.name(), result)
        });
        let losing = plan
            .hazards
            .iter()
            .zip(&verified.hazards)
            .filter(|(_, (_, result))| result.outcome == Outcome::Lost);
        if !args.no_proposals && !bench.was_interrupted() {
            verified.proposals =
                propose(&trials, &plan.setup, &Vec::from_iter(losing.map(|(hazard, _)| *hazard)), has_elr);
        }
    }
    let first_with = |verdict| result.configurations.iter().find(|verified| verified.verdict() == verdict);
    let foremost = first_with(Verdict::Violation)
        .or(first_with(Verdict::Inconclusive))
        .unwrap_or(&result.configurations[0]);
    (result.verdict, result.foremost) = (Some(foremost.verdict()), foremost.clone());
    let stand_in = java
        .as_ref()
        .and_then(|java| java.as_ref().err())
        .map(|why| format!("librdkafka stands in for the Java client, with its effective settings: {why:#}"));
    result.ran = Some(Ran {
        differences: stand_in.into_iter().chain(differences(&reading, &target)).collect(),
        client: match java {
            Some(Ok(library)) => library,
            _ if target.simulated => "a model of librdkafka".to_owned(),
            _ => highwater_clients::library(),
        },
        target: target.name,
        version: target.version,
        seed,
        emulated: target.emulated,
        shortened_timeouts: target.shortened_timeouts,
        writeback: args.writeback.map(|interval| interval.to_string()),
    });
    conclude(result, Some(&bench), &args.output)
}

/// Returns the client's name, or why `base` has to keep librdkafka.
fn use_java(base: &mut Scenario) -> Result<String> {
    ensure!(!base.is_simulated(), "the simulator has no other client");
    let mut with_java = base.clone();
    with_java.client = Some(ClientChoice::Java(None));
    let driver = prepare(with_java.clone().into_spec()?)?.driver.expect("the Java client has a driver");
    *base = with_java;
    Ok(driver.library)
}

impl VerifyArgs {
    fn options(&self) -> Result<Options> {
        ensure!(
            self.from.is_some() || !self.connection.is_given(),
            "--client-properties and --token-command go with --from; give a client's file as a FILE"
        );
        let read = |from| read_live_topic(from, self.topic.as_deref(), &self.connection);
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        Ok(Options {
            topic: self.topic.clone(),
            profiles: self.profile.clone(),
            client: self.client,
            kafka_version: self.kafka_version,
            platform: self.platform,
            zones: self.zones,
            environment: variables.collect(),
            live: self.from.as_deref().map(read).transpose()?,
        })
    }

    /// A hazard that is asked for by name counts, or a run of the optional ones alone could never fail.
    fn required(&self) -> Vec<Hazard> {
        match (&self.require, &self.hazards) {
            (Some(HazardList::Named(named)), _) | (None, Some(HazardList::Named(named))) => named.clone(),
            (Some(HazardList::All), _) => Hazard::ALL.to_vec(),
            (None, _) => {
                Hazard::ALL.iter().copied().filter(|hazard| hazard.is_required_by_default()).collect()
            }
        }
    }

    /// Refuses, before anything starts, a required hazard that cannot be run.
    fn plan(
        &self,
        reading: &Reading,
        configuration: &Configuration,
        elr: bool,
        base: &Scenario,
        target: &mut Option<Target>,
    ) -> Result<Plan> {
        let replicas = configuration.durability.replication_factor;
        ensure!(
            replicas <= MAX_REPLICAS,
            "a replication factor of {replicas} is above the limit of {MAX_REPLICAS} for an experiment"
        );
        let setup = Setup {
            durability: configuration.durability.clone(),
            producer: reading.producer.clone(),
            consumer: reading.consumer.clone(),
            elr: Some(elr),
            ephemeral: reading.ephemeral.is_some(),
            zones: reading.zones.clone(),
        };
        let (mut hazards, mut not_tested) = (Vec::new(), Vec::new());
        for hazard in Hazard::ALL.iter().copied() {
            let is_named = matches!(&self.require, Some(HazardList::Named(named)) if named.contains(&hazard));
            let scenario = match &self.hazards {
                Some(HazardList::Named(chosen)) if !chosen.contains(&hazard) => Err("left out by --hazards"),
                None | Some(HazardList::All)
                    if hazard.is_of_consumer() && !setup.consumer.is_given && !is_named =>
                {
                    Err("the files have no consumer's settings")
                }
                _ => hazard.scenario(&setup, base),
            };
            match scenario.map(|scenario| prepare(scenario.into_spec()?)) {
                Ok(Ok(prepared)) => {
                    hazards.push(hazard);
                    target.get_or_insert(prepared.header.target);
                }
                Ok(Err(error)) if self.required().contains(&hazard) || target.is_none() => return Err(error),
                Ok(Err(error)) => not_tested.push((hazard.name(), format!("{error:#}"))),
                Err(why) if is_named => bail!("--require {hazard} cannot be tested: {why}"),
                Err(why) => not_tested.push((hazard.name(), why.to_owned())),
            }
        }
        Ok(Plan { setup, hazards, not_tested })
    }
}

fn unverified(reading: &Reading, elr: bool) -> VerifyResult {
    let blank = |configuration: &Configuration| Verified {
        topics: configuration.topics.clone(),
        settings: configuration.settings.clone(),
        hazards: Vec::new(),
        not_tested: Vec::new(),
        proposals: Vec::new(),
    };
    let (version, source) = reading.version.clone().unzip();
    let ephemeral = reading.ephemeral.as_ref();
    VerifyResult {
        format: 1,
        verdict: None,
        foremost: blank(&reading.configurations[0]),
        configurations: reading.configurations.iter().map(blank).collect(),
        client: reading.client,
        client_reason: reading.client_reason.clone(),
        kafka_version: version.map(|version| version.to_string()),
        kafka_version_source: source,
        elr,
        storage: ephemeral.map_or("persistent".to_owned(), |place| {
            format!("ephemeral ({place}), so a broker that goes down comes back empty")
        }),
        zones: reading.zones.as_ref().map(|zones| format!("{} ({})", zones.count(), zones.source)),
        warnings: reading.warnings.clone(),
        inputs: reading
            .inputs
            .iter()
            .map(|input| Input { name: input.name.clone(), sha256: input.sha256.clone() })
            .collect(),
        started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        highwater_version: env!("CARGO_PKG_VERSION"),
        ran: None,
        folder: None,
    }
}

/// The result is printed even if it cannot be stored.
fn conclude(mut result: VerifyResult, bench: Option<&Bench>, output: &Output) -> Result<ExitCode> {
    result.folder = bench.map(|bench| bench.folder.path().display().to_string());
    let json = super::to_json(&result)?;
    super::print(&if output.json { json.clone() } else { views::summary(&result, super::wants_colour()) })?;
    if let Some(Bench { folder, .. }) = bench {
        let files = [
            (RESULT_FILE, json),
            (JUNIT_FILE, views::junit(&result)),
            (SUMMARY_FILE, views::markdown(&result)),
            (PAGE_FILE, views::html(&result)),
        ];
        if let Err(error) = files.iter().try_for_each(|(name, text)| folder.write(name, text)) {
            say("warning:", &format!("{error:#}"));
        }
    }
    Ok(result.verdict.map_or(ExitCode::SUCCESS, super::exit_code))
}
