use crate::{Action, Files, Input, NodeConfig, Time};

/// One broker or controller. After `boot` and after each `handle`, call `poll_action` until it gives `None`,
/// then arrange an [`Input::Tick`] for `next_deadline`. To kill the node, drop it.
pub struct Node {
    exit: Option<Action>,
}

impl Node {
    /// `seed` must differ on each boot: the incarnation id and topic ids come from it.
    pub fn boot(_config: NodeConfig, _files: Files, _now: Time, _seed: u64) -> Self {
        Self { exit: Some(Action::Exit(Err("the core is not written yet".to_owned()))) }
    }

    pub fn handle(&mut self, _now: Time, _input: Input) {}

    pub fn poll_action(&mut self) -> Option<Action> {
        self.exit.take()
    }

    pub fn next_deadline(&self) -> Option<Time> {
        None
    }
}
