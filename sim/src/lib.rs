//! The simulator's public interface. Its parts follow.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Result, bail};
use highwater_history::NodeId;
use highwater_interfaces::{ClientSettings, Clients, Clock, Cluster, ClusterPlan, Journal, Wire};

pub enum Simulation {}

impl Simulation {
    pub fn new(_plan: &ClusterPlan, _seed: u64) -> Result<Self> {
        bail!("the simulator is not written yet")
    }
    pub fn clock(&self) -> Rc<dyn Clock> {
        match *self {}
    }
    pub fn cluster(&self) -> Rc<dyn Cluster> {
        match *self {}
    }
    pub fn wire(&self) -> Rc<dyn Wire> {
        match *self {}
    }
    pub fn clients(&self) -> Rc<dyn Clients> {
        match *self {}
    }
    pub fn attach(&self, _journal: Rc<Journal>) {}
    pub fn block_on<T>(&self, _future: impl Future<Output = T>) -> T {
        match *self {}
    }
    pub fn take_logs(&self) -> Vec<(NodeId, String)> {
        match *self {}
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Drawn {
    pub broker_config: BTreeMap<String, String>,
    pub client_config: ClientSettings,
}

pub fn draw_settings(_seed: u64) -> Drawn {
    Drawn::default()
}

pub fn check_client_setting(_key: &str, _value: &str) -> Result<()> {
    bail!("the simulator is not written yet")
}
