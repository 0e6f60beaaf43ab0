use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use highwater_checker::Verdict;
use highwater_history::Version;
use highwater_nemesis::Length;
use highwater_report::verify::{self as views, VerifyResult};
use highwater_settings::{Client, Options, Platform};

use crate::flags::{BenchFlags, ConnectionFlags, Output};
use crate::run::{Bench, JUNIT_FILE, PAGE_FILE, RESULT_FILE, SUMMARY_FILE, prepare};
use crate::scenario::{ClientChoice, Scenario, Switch};
use crate::stderr::say;
use crate::target::release;
use crate::verify::{
    Hazard, HazardChoice, Site, Trials, gates, give_verdict, propose, read_live_topic, unverified, what_ran,
};

#[derive(clap::Args)]
#[command(after_help = format!(
    "Hazards:\n{}\nExit codes: 0 all that is required holds, 1 a required hazard loses records or a gate fails, 2 bad usage or input, 3 inconclusive.",
    Hazard::ALL.iter().map(|hazard| format!("  {hazard}\n      {}\n", hazard.description())).collect::<String>()
))]
pub struct VerifyArgs {
    /// Properties, Docker Compose, Kubernetes, Helm values, Terraform, topic definitions, a framework's settings, or
    /// the output of kafka-topics and kafka-configs, in any mix.
    #[arg(value_name = "FILE", required_unless_present_any = ["from", "set"])]
    files: Vec<PathBuf>,
    /// A setting of the topic, the brokers or the clients, under Kafka's name for it. It outweighs every file.
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Copy the settings of --topic from the cluster at external:HOST:PORT. The hazards still run on this machine.
    #[arg(long, value_name = "TARGET")]
    from: Option<String>,
    /// [default: each distinct topic configuration]
    #[arg(long, value_name = "NAME")]
    topic: Option<String>,
    /// The active profiles of Spring or Quarkus [default: those that the files activate].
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
    /// Whether your cluster has eligible leader replicas [default: as --from tells; on if the files show a
    /// cluster formatted on Kafka 4.1 or later; else off].
    #[arg(long, value_name = "on|off")]
    elr: Option<Switch>,
    /// How many zones the brokers are spread over [default: as broker.rack tells].
    #[arg(long, value_name = "N")]
    zones: Option<u32>,
    /// Whether a broker's disk outlives its restart [default: as the files tell, or else persistent].
    #[arg(long)]
    storage: Option<Storage>,
    /// Refuse files with a key that has no effect, such as a misspelt one.
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    choice: HazardChoice,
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

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Storage {
    Persistent,
    Ephemeral,
}

pub fn verify(args: &VerifyArgs) -> Result<ExitCode> {
    let options = args.options()?;
    // The file that connects to the cluster also says how its user's producer writes.
    let files: Vec<_> = args.files.iter().chain(&args.connection.client_properties).cloned().collect();
    let mut reading = highwater_settings::read(&files, &options)?;
    if let Some(storage) = args.storage {
        reading.ephemeral = (storage == Storage::Ephemeral).then(|| "--storage".to_owned());
    }
    let idle_keys = Vec::from_iter(reading.idle_keys());
    ensure!(!args.strict || idle_keys.is_empty(), "--strict refuses these files:\n{}", idle_keys.join("\n"));
    let mut result = unverified(&reading);
    result.warnings.extend(gates::warnings(&reading, args.choice.gates(), !args.no_run));
    let mut base = args.bench.scenario()?;
    base.writeback = args.writeback;
    let seed = base.seed.unwrap_or_default();
    let open_bench = || Bench::open(args.bench.out.as_deref(), seed, args.bench.jobs());
    if args.no_run {
        let bench = args.bench.out.as_ref().map(|_| open_bench()).transpose()?;
        return conclude(result, bench.as_ref(), &args.output);
    }

    crate::temp_folder::check()?;
    let java = (reading.client == Client::Java).then(|| use_java(&mut base));
    let (plans, target) = args.choice.plans(&reading, &base)?;
    let live = options.live.as_ref();
    let site = Site::new(&reading, live, release(&target).is_some_and(|version| !version.is_before(4, 0)));
    result.warnings.extend(plans[0].setup.caveat());
    let (bench, required) = (open_bench()?, args.choice.required());
    say("Folder", &bench.folder.path().display().to_string());
    for (number, (plan, verified)) in (1..).zip(plans.iter().zip(&mut result.configurations)) {
        let prefix = if plans.len() > 1 { format!("{number}-") } else { String::new() };
        let trials = Trials { bench: &bench, base: &base, required: &required, prefix };
        verified.not_tested.clone_from(&plan.not_tested);
        if gates::writable(&plan.setup).verdict == Verdict::Violation {
            // The experiment's cluster would take the writes, and its table would mislead.
            let skipped =
                plan.hazards.iter().map(|hazard| (hazard.name(), "nothing can be written".to_owned()));
            verified.not_tested.extend(skipped);
        } else {
            verified.hazards = trials.run_each(&plan.hazards, &plan.setup);
        }
        verified.gates = gates::judge(args.choice.gates(), plan, verified, (&reading, live));
        if !args.no_proposals && !bench.was_interrupted() {
            let proposals = propose(&trials, &plan.setup, verified, &site);
            verified.set_proposals(proposals);
        }
    }
    give_verdict(&mut result);
    result.ran = Some(what_ran(&reading, target, &base, java));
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
            elr: self.elr.map(|Switch(on)| on),
            set: self.set.clone(),
            environment: variables.collect(),
            live: self.from.as_deref().map(read).transpose()?,
        })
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
