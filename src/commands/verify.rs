use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use highwater_experiments::RunLauncher;
use highwater_experiments::verify::{
    Hazard, HazardChoice, HazardList, Requirements, Verification, read_live_topic,
};
use highwater_history::Version;
use highwater_nemesis::Length;
use highwater_report::verify::{self as views, VerifyResult};
use highwater_runner::scenario::{Scenario, Switch};
use highwater_runner::stderr::say;
use highwater_runner::store::{JUNIT_FILE, PAGE_FILE, RESULT_FILE, SUMMARY_FILE};
use highwater_settings::{Client, Options, Platform};

use crate::flags::{ConnectionFlags, ExperimentFlags, Output};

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
    /// The hazards that must lose nothing: their names, all, or default (all but the last four below). Add availability
    /// to require writes while one broker is down, and internal-topics to require enough replicas for Kafka's own
    /// topics [default: those of --hazards, or else default].
    #[arg(long, value_name = "LIST")]
    require: Option<Requirements>,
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
    launcher: ExperimentFlags,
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
    let choice = HazardChoice { require: args.require.clone(), hazards: args.hazards.clone() };
    let verification = Verification { reading: &reading, live: options.live.as_ref(), choice };
    let base = Scenario { writeback: args.writeback, ..args.launcher.scenario()? };
    if args.no_run {
        let launcher = args.launcher.out.as_ref().map(|_| args.launcher.open(&base)).transpose()?;
        return conclude(verification.describe(false), launcher.as_ref(), &args.output);
    }
    highwater_runner::temp_folder::check()?;
    let (result, launcher) = verification.run(base, !args.no_proposals, |base| args.launcher.open(base))?;
    conclude(result, Some(&launcher), &args.output)
}

impl VerifyArgs {
    fn options(&self) -> Result<Options> {
        ensure!(
            self.from.is_some() || !self.connection.is_given(),
            "--client-properties and --token-command go with --from; give a client's file as a FILE"
        );
        let ConnectionFlags { client_properties, token_command } = &self.connection;
        let read = |from: &str| {
            read_live_topic(
                &from.parse()?,
                self.topic.as_deref(),
                client_properties.as_deref(),
                token_command.as_deref(),
            )
        };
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
fn conclude(mut result: VerifyResult, launcher: Option<&RunLauncher>, output: &Output) -> Result<ExitCode> {
    result.folder = launcher.map(|launcher| launcher.folder.path().display().to_string());
    let json = super::to_json(&result)?;
    super::print(&if output.json { json.clone() } else { views::summary(&result, super::wants_colour()) })?;
    if let Some(RunLauncher { folder, .. }) = launcher {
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
