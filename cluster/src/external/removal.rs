//! Removes a run's topics and groups, and finds those that killed runs left.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use highwater_wire::ResponseError;
use highwater_wire::protocol::messages::{
    DeleteGroupsRequest, DeleteTopicsRequest, FindCoordinatorRequest, GroupId, ListGroupsRequest,
};
use tokio::time::{Instant, sleep};

use super::Prefix;
use super::admin::{Admin, LIMIT, check, is, text, topic_name};

/// A group cannot be deleted until the session of a member that crashed has ended.
const PATIENCE: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_millis(250);
/// A run that is still going writes many times in this long.
const WATCH: Duration = Duration::from_secs(5);
const FINAL: [ResponseError; 3] = [
    ResponseError::TopicAuthorizationFailed,
    ResponseError::GroupAuthorizationFailed,
    ResponseError::TopicDeletionDisabled,
];

/// What one run makes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Belongings {
    pub topics: Vec<String>,
    pub groups: Vec<String>,
}

pub struct Leftover {
    pub run: String,
    pub belongings: Belongings,
    /// Why the run may still be going.
    pub in_use: Option<String>,
}

impl Admin<'_> {
    /// Tries all of it, and fails with a line for each thing that is left. What does not exist counts as removed.
    pub async fn remove(&self, Belongings { topics, groups }: &Belongings) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        let mut failures = Vec::new();
        for topic in topics {
            let outcome = insist(deadline, async || self.remove_topic(topic).await).await;
            failures.extend(outcome.err().map(|error| format!("the topic {topic} is left: {error:#}")));
        }
        for group in groups {
            let outcome = insist(deadline, async || self.remove_group(group).await).await;
            failures.extend(outcome.err().map(|error| format!("the group {group} is left: {error:#}")));
        }
        ensure!(failures.is_empty(), failures.join("\n"));
        Ok(())
    }

    async fn remove_topic(&self, name: &str) -> Result<()> {
        let request = DeleteTopicsRequest::default()
            .with_topic_names(vec![topic_name(name)])
            .with_timeout_ms(LIMIT.as_millis() as i32);
        let response = self.ask_controller(1..=5, request).await?;
        let code = response.responses.first().context("DeleteTopics answered with no topic")?.error_code;
        if code != ResponseError::UnknownTopicOrPartition.code() {
            check(code)?;
        }
        let listed = self.metadata(Some(&[name])).await?.topics;
        ensure!(listed.iter().all(|topic| topic.partitions.is_empty()), "it is still listed");
        Ok(())
    }

    async fn remove_group(&self, name: &str) -> Result<()> {
        let found = self.ask(0..=2, FindCoordinatorRequest::default().with_key(text(name))).await?;
        check(found.error_code)?;
        let request = DeleteGroupsRequest::default().with_groups_names(vec![GroupId(text(name))]);
        let response = self.ask_at(found.node_id.0, 0..=1, request).await?;
        let code = response.results.first().context("DeleteGroups answered with no group")?.error_code;
        if code == ResponseError::GroupIdNotFound.code() { Ok(()) } else { check(code) }
    }

    /// All that runs have made under this prefix and that is still there.
    pub async fn leftovers(
        &self,
        prefix: &Prefix,
        topic_suffixes: &[&str],
        group_suffixes: &[&str],
    ) -> Result<Vec<Leftover>> {
        let mut runs = BTreeMap::<String, Belongings>::new();
        for name in self.metadata(None).await?.topics.into_iter().filter_map(|topic| topic.name) {
            if let Some(run) = prefix.run_of(&name, topic_suffixes) {
                runs.entry(run.to_owned()).or_default().topics.push(name.to_string());
            }
        }
        for broker in self.remote.brokers() {
            let listing = self.ask_at(broker, 0..=2, ListGroupsRequest::default()).await?;
            check(listing.error_code).with_context(|| format!("broker {broker} does not list its groups"))?;
            for name in listing.groups.into_iter().map(|group| group.group_id) {
                if let Some(run) = prefix.run_of(&name, group_suffixes) {
                    runs.entry(run.to_owned()).or_default().groups.push(name.to_string());
                }
            }
        }
        let watch = async |(run, belongings): (String, Belongings)| {
            let in_use = join_all(belongings.topics.iter().map(|topic| self.lies_still(topic))).await;
            let in_use = in_use.into_iter().find_map(Result::err).map(|error| format!("{error:#}"));
            Leftover { run, belongings, in_use }
        };
        Ok(join_all(runs.into_iter().map(watch)).await)
    }

    async fn lies_still(&self, topic: &str) -> Result<()> {
        let before = self.ends(topic).await?;
        sleep(WATCH).await;
        ensure!(self.ends(topic).await? == before, "records are still being written to {topic}");
        Ok(())
    }
}

async fn insist(deadline: Instant, attempt: impl AsyncFn() -> Result<()>) -> Result<()> {
    loop {
        match attempt().await {
            Err(error) if Instant::now() < deadline && !FINAL.iter().any(|last| is(&error, *last)) => {
                sleep(RETRY).await
            }
            outcome => return outcome,
        }
    }
}
