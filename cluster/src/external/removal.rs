//! Removes a run's topics and groups, and finds those that killed runs left.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use highwater_admin::AdminClient;
use highwater_history::Coordinated;
use highwater_interfaces::control_topic;
use highwater_wire::ResponseError;
use tokio::time::{Instant, sleep};

use super::Prefix;
use super::admin::{ExternalAdmin, code_of};

/// A group cannot be deleted until the session of a member that crashed has ended.
const MAX_WAIT: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_millis(250);
/// A run that is still going writes many times in this long.
const IDLE_CHECK: Duration = Duration::from_secs(5);
const NOT_RETRIABLE: [ResponseError; 3] = [
    ResponseError::TopicAuthorizationFailed,
    ResponseError::GroupAuthorizationFailed,
    ResponseError::TopicDeletionDisabled,
];

/// The topics and groups of one run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RunResources {
    pub topics: Vec<String>,
    pub groups: Vec<String>,
}

pub struct Leftover {
    pub run: String,
    pub resources: RunResources,
    /// Why the run may still be going.
    pub in_use: Option<String>,
}

impl ExternalAdmin<'_> {
    /// Tries all of it, and fails with a line for each thing that is left. What does not exist counts as removed.
    pub async fn remove(&self, RunResources { topics, groups }: &RunResources) -> Result<()> {
        let deadline = Instant::now() + MAX_WAIT;
        let mut failures = Vec::new();
        for topic in topics {
            let outcome = retry(deadline, async || self.remove_topic(topic).await).await;
            failures.extend(outcome.err().map(|error| format!("the topic {topic} is left: {error:#}")));
        }
        for group in groups {
            let outcome = retry(deadline, async || self.remove_group(group).await).await;
            failures.extend(outcome.err().map(|error| format!("the group {group} is left: {error:#}")));
        }
        ensure!(failures.is_empty(), failures.join("\n"));
        Ok(())
    }

    async fn remove_topic(&self, name: &str) -> Result<()> {
        match self.ask_any(AdminClient::controller).await?.delete_topic(name).await {
            Err(error) if error.code() == Some(ResponseError::UnknownTopicOrPartition) => {}
            outcome => outcome?,
        }
        let listed = self.ask_any(async |client| client.metadata(Some(&[name])).await).await?.topics;
        ensure!(listed.iter().all(|topic| topic.partitions.is_empty()), "it is still listed");
        Ok(())
    }

    async fn remove_group(&self, name: &str) -> Result<()> {
        let coordinator =
            self.ask_any(async |client| client.find_coordinator(Coordinated::Groups, name).await).await?;
        match self.client(coordinator).delete_group(name).await {
            Err(error) if error.code() == Some(ResponseError::GroupIdNotFound) => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    /// Those that still exist, of a run that had this many controls at most.
    pub async fn control_topics(&self, run: Option<&String>, controls: u64) -> Result<Vec<String>> {
        let Some(run) = run.filter(|_| controls > 0) else { return Ok(Vec::new()) };
        let made = BTreeSet::from_iter((1..=controls).map(|number| control_topic(run, number)));
        let listed = self.ask_any(async |client| client.metadata(None).await).await;
        let topics = listed.context("the controls' topics cannot be listed")?.topics;
        Ok(topics
            .into_iter()
            .filter_map(|it| Some(it.name?.to_string()))
            .filter(|it| made.contains(it))
            .collect())
    }

    /// All that runs have made under this prefix and that is still there.
    pub async fn leftovers(
        &self,
        prefix: &Prefix,
        topic_suffixes: &[&str],
        group_suffixes: &[&str],
    ) -> Result<Vec<Leftover>> {
        let mut runs = BTreeMap::<String, RunResources>::new();
        let topics = self.ask_any(async |client| client.metadata(None).await).await?.topics;
        for name in topics.into_iter().filter_map(|topic| topic.name) {
            if let Some(run) = prefix.run_of(&name, topic_suffixes) {
                runs.entry(run.to_owned()).or_default().topics.push(name.to_string());
            }
        }
        for broker in self.remote.brokers() {
            let groups = self.client(broker).list_groups().await;
            for name in groups.with_context(|| format!("broker {broker} does not list its groups"))? {
                if let Some(run) = prefix.run_of(&name, group_suffixes) {
                    runs.entry(run.to_owned()).or_default().groups.push(name.to_string());
                }
            }
        }
        let watch = async |(run, resources): (String, RunResources)| {
            let in_use = join_all(resources.topics.iter().map(|topic| self.ensure_idle(topic))).await;
            let in_use = in_use.into_iter().find_map(Result::err).map(|error| format!("{error:#}"));
            Leftover { run, resources, in_use }
        };
        Ok(join_all(runs.into_iter().map(watch)).await)
    }

    async fn ensure_idle(&self, topic: &str) -> Result<()> {
        let before = self.ends(topic).await?;
        sleep(IDLE_CHECK).await;
        ensure!(self.ends(topic).await? == before, "records are still being written to {topic}");
        Ok(())
    }
}

async fn retry(deadline: Instant, attempt: impl AsyncFn() -> Result<()>) -> Result<()> {
    loop {
        match attempt().await {
            Err(error)
                if Instant::now() < deadline
                    && !code_of(&error).is_some_and(|code| NOT_RETRIABLE.contains(&code)) =>
            {
                sleep(RETRY).await
            }
            outcome => return outcome,
        }
    }
}
