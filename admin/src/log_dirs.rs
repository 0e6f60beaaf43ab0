//! Requests about a broker's log folders.

use highwater_wire::protocol::messages::alter_replica_log_dirs_request::*;
use highwater_wire::protocol::messages::{ApiKey, DescribeLogDirsRequest};

use crate::error::first_ok;
use crate::{AdminClient, Result, check, text};

pub struct LogDir {
    pub path: String,
    pub is_offline: bool,
    /// The topic and the index of each replica. A copy that is still being made is left out.
    replicas: Vec<(String, i32)>,
}

impl LogDir {
    pub fn holds(&self, topic: &str, index: i32) -> bool {
        self.replicas.iter().any(|replica| (&*replica.0, replica.1) == (topic, index))
    }
}

impl AdminClient<'_> {
    /// This broker's, in order of path.
    pub async fn log_dirs(self) -> Result<Vec<LogDir>> {
        let response = self.send(1..=4, DescribeLogDirsRequest::default().with_topics(None)).await?;
        check(ApiKey::DescribeLogDirs, response.error_code)?;
        let mut dirs = Vec::from_iter(response.results.iter().map(|dir| {
            let replicas = dir.topics.iter().flat_map(|topic| {
                let current = topic.partitions.iter().filter(|it| !it.is_future_key);
                current.map(|it| (topic.name.to_string(), it.partition_index))
            });
            LogDir {
                path: dir.log_dir.to_string(),
                is_offline: dir.error_code != 0,
                replicas: replicas.collect(),
            }
        }));
        dirs.sort_by(|one, other| one.path.cmp(&other.path));
        Ok(dirs)
    }

    /// Returns once this broker has begun to copy its replica to that folder.
    pub async fn move_replica(self, topic: &str, index: i32, path: &str) -> Result<()> {
        let topic = AlterReplicaLogDirTopic::default().with_name(text(topic)).with_partitions(vec![index]);
        let dir = AlterReplicaLogDir::default().with_path(text(path)).with_topics(vec![topic]);
        let response = self.send(1..=2, AlterReplicaLogDirsRequest::default().with_dirs(vec![dir])).await?;
        let answers = response.results.into_iter().flat_map(|topic| topic.partitions);
        first_ok(ApiKey::AlterReplicaLogDirs, answers, |it| it.error_code).map(drop)
    }
}
