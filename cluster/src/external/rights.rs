//! The ACLs that a run needs, and a trial of each before the run makes anything.
//!
//! A broker checks an ACL before it looks for the partition or the group. So a request about one that does not
//! exist changes nothing, and its error tells whether the ACL is there.

use std::fmt;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::join_all;
use highwater_admin::{AdminClient, ConfigResource, Election, Fetch};
use highwater_history::{Acks, named_enum};
use highwater_wire::ResponseError;
use serde::Serialize;

use super::admin::{ExternalAdmin, code_of};

const NO_PARTITION: i32 = i32::MAX;
const REFUSALS: [ResponseError; 4] = [
    ResponseError::TopicAuthorizationFailed,
    ResponseError::GroupAuthorizationFailed,
    ResponseError::TransactionalIdAuthorizationFailed,
    ResponseError::ClusterAuthorizationFailed,
];

named_enum! {
    /// Named as in the flags of `kafka-acls.sh`.
    pub enum Resource as "resource" {
        Topic = "topic",
        Group = "group",
        TransactionalId = "transactional-id",
        Cluster = "cluster",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Operation {
    Create,
    Write,
    Read,
    Delete,
    Describe,
    DescribeConfigs,
    Alter,
    AlterConfigs,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Acl {
    pub resource: Resource,
    /// Empty for the cluster.
    pub name: String,
    pub prefixed: bool,
    pub operation: Operation,
    /// Without it the run goes on, and lists what it could not see.
    pub optional: bool,
}

impl fmt::Display for Acl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { resource, name, operation, .. } = self;
        match resource {
            Resource::Cluster => write!(f, "{operation:?} on the cluster"),
            _ => write!(f, "{operation:?} on {resource} {name}{}", if self.prefixed { "*" } else { "" }),
        }
    }
}

impl ExternalAdmin<'_> {
    /// `run_name` is a name under the prefix that nothing has yet.
    pub async fn check_acls(&self, acls: &[Acl], run_name: &str) -> Result<()> {
        let trials = acls.iter().map(async |acl| {
            let name = if acl.prefixed { run_name } else { &acl.name };
            // Any other failure is ignored: a cluster that cannot answer the trial may still take the run.
            let error = self.ask_any(async |client| try_acl(client, acl, name).await).await.err()?;
            REFUSALS.contains(&code_of(&error)?).then(|| acl.to_string())
        });
        let missing: Vec<_> = join_all(trials).await.into_iter().flatten().collect();
        ensure!(
            missing.is_empty(),
            "an ACL is missing on {}: {}. --dry-run lists all that this run needs",
            self.remote.bootstrap_servers(),
            missing.join(", ")
        );
        Ok(())
    }
}

/// Sends a request that needs this ACL. The survey tries the others itself.
async fn try_acl(client: AdminClient<'_>, acl: &Acl, name: &str) -> highwater_admin::Result<()> {
    match (acl.resource, acl.operation) {
        (Resource::Topic, Operation::Write) => client
            .produce(name, NO_PARTITION, Default::default(), Acks::Leader, Duration::ZERO)
            .await
            .map(drop),
        (Resource::Topic, Operation::Read) => client.fetch(Fetch::new(name, NO_PARTITION, 0)).await.map(drop),
        // DeleteTopics looks for the topic first, and DeleteRecords takes the same ACL.
        (Resource::Topic, Operation::Delete) => client.delete_records(name, NO_PARTITION, 0).await,
        (Resource::Topic, Operation::Alter) => client.grow_topic(name, 1).await,
        (Resource::Topic, Operation::AlterConfigs) => {
            client.alter_configs(ConfigResource::Topic, name, &Default::default()).await
        }
        (Resource::Group, Operation::Read) => client.heartbeat(name, name).await,
        (Resource::Group, Operation::Delete) => client.delete_group(name).await,
        (Resource::TransactionalId, Operation::Write) => {
            client.end_transaction(highwater_admin::TxnIdentity::never_started(name), false).await
        }
        (Resource::Cluster, Operation::Alter) => client.elect_leaders(Election::Preferred, &[]).await,
        _ => Ok(()),
    }
}
