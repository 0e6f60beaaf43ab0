//! What a run makes on an external cluster, and the rights that this takes.

use highwater_cluster::external::Operation::{Alter, Create, Delete, Describe, DescribeConfigs, Read, Write};
use highwater_cluster::external::{Acl, Belongings, Operation, Prefix, Resource};
use highwater_history::{Coordinated, FaultKind};

use crate::scenario::Spec;

pub fn belongings(spec: &Spec) -> Belongings {
    let named =
        |suffixes: &[&str]| suffixes.iter().map(|suffix| format!("{}{suffix}", spec.clients.name)).collect();
    Belongings {
        topics: if spec.scenario.topic.is_some() {
            Vec::new()
        } else {
            named(spec.workload.topic_suffixes())
        },
        groups: named(&spec.workload.group_suffixes()),
    }
}

/// Kafka takes Describe to be implied by Read, Write and Delete.
pub fn acls(spec: &Spec, prefix: &Prefix) -> Vec<Acl> {
    let mut acls = Vec::new();
    let mut need = |resource, name: Option<&str>, operations: &[Operation], optional| {
        let prefixed = name.is_none();
        let name = name.unwrap_or(prefix.as_str());
        acls.extend(operations.iter().map(|operation| Acl {
            resource,
            name: name.to_owned(),
            prefixed,
            operation: *operation,
            optional,
        }));
    };
    match spec.scenario.topic.as_deref() {
        None => need(Resource::Topic, None, &[Create, Write, Read, Delete, DescribeConfigs], false),
        topic => {
            need(Resource::Topic, topic, &[Write, Read], false);
            need(Resource::Topic, topic, &[DescribeConfigs], true);
        }
    }
    if let model @ Some(_) = spec.scenario.like_topic.as_deref() {
        need(Resource::Topic, model, &[Describe, DescribeConfigs], false);
    }
    for coordinated in spec.workload.coordinators() {
        match coordinated {
            Coordinated::Groups => need(Resource::Group, None, &[Read, Delete], false),
            Coordinated::Transactions => need(Resource::TransactionalId, None, &[Write], false),
            // That workload refuses an external cluster.
            Coordinated::Shares => {}
        }
    }
    if spec.faults.contains(&FaultKind::Elect) {
        need(Resource::Cluster, Some(""), &[Alter], false);
    }
    need(Resource::Cluster, Some(""), &[DescribeConfigs], true);
    acls
}
