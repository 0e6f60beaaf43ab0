//! A step as a scenario file spells it: one table with one verb.

use anyhow::{Context, Result, bail, ensure};
use highwater_history::{Acks, Cut, Discard, FaultKind, Interception, Partition, named_enum};
use highwater_interfaces::Trap;
use highwater_wire::ApiKey;
use serde::{Deserialize, Serialize};

use crate::{Condition, Election, FaultStep, Length, Role, Step, UntilStep};

/// Those that a workload's clients send, and a leader's request to change its ISR.
const CATCHABLE: &[ApiKey] = &[
    ApiKey::Produce,
    ApiKey::Fetch,
    ApiKey::ListOffsets,
    ApiKey::Metadata,
    ApiKey::OffsetForLeaderEpoch,
    ApiKey::FindCoordinator,
    ApiKey::JoinGroup,
    ApiKey::SyncGroup,
    ApiKey::Heartbeat,
    ApiKey::LeaveGroup,
    ApiKey::ConsumerGroupHeartbeat,
    ApiKey::OffsetCommit,
    ApiKey::OffsetFetch,
    ApiKey::InitProducerId,
    ApiKey::AddPartitionsToTxn,
    ApiKey::AddOffsetsToTxn,
    ApiKey::TxnOffsetCommit,
    ApiKey::EndTxn,
    ApiKey::AlterPartition,
    ApiKey::ShareFetch,
    ApiKey::ShareAcknowledge,
];

named_enum! {
    enum Message as "message" {
        Request = "request",
        Response = "response",
    }
}

named_enum! {
    enum TxnEnd as "end of a transaction" {
        Commit = "commit",
        Abort = "abort",
    }
}

/// People write `acks = 1` and `acks = "all"` alike.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "0, 1 or \"all\"")]
enum AcksWord {
    Number(i64),
    Word(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StepTable {
    fault: Option<FaultKind>,
    heal: Option<String>,
    wait: Option<Length>,
    until: Option<Condition>,
    elect: Option<Election>,
    on: Option<String>,
    cut: Option<Cut>,
    discard: Option<Discard>,
    stall: Option<Length>,
    by: Option<Length>,
    back: Option<bool>,
    api: Option<String>,
    message: Option<Message>,
    action: Option<Interception>,
    only: Option<TxnEnd>,
    name: Option<String>,
    of: Option<String>,
    count: Option<u64>,
    acks: Option<AcksWord>,
    partition: Option<Partition>,
    timeout: Option<Length>,
    optional: Option<bool>,
}

impl StepTable {
    /// Each verb takes the keys that it uses, so any that are left do not belong.
    pub fn to_step(&self) -> Result<Step> {
        let mut rest = self.clone();
        let step = if let Some(kind) = rest.fault.take() {
            Step::Fault(rest.take_fault(kind)?)
        } else if let Some(condition) = rest.until.take() {
            Step::Until(rest.take_until(condition)?)
        } else if let Some(name) = rest.heal.take() {
            Step::Heal(Some(name).filter(|name| name != "all"))
        } else if let Some(length) = rest.wait.take() {
            Step::Wait(length.0)
        } else if let Some(election) = rest.elect.take() {
            Step::Elect(election, rest.partition.take().unwrap_or(0))
        } else {
            bail!("a step needs one of the keys fault, heal, until, wait and elect");
        };
        match rest.first_key() {
            Some(key) => bail!("the key {key} does not go with \"{step}\""),
            None => Ok(step),
        }
    }

    fn take_fault(&mut self, kind: FaultKind) -> Result<FaultStep> {
        let on = self.on.take().map(|role| role.parse()).transpose()?.or(Role::usual_for(kind));
        let on = on.context("a fault needs the key on, as in on = \"leader\"")?;
        ensure!(
            (on == Role::Client) == (kind == FaultKind::ClientCrash),
            "client-crash is aimed at a client, and every other fault at nodes"
        );
        ensure!(
            self.name.as_deref() != Some("all"),
            "a fault cannot be named \"all\", which heals every fault"
        );
        let default = FaultStep::new(kind, on);
        let needs_length = matches!(kind, FaultKind::Delay | FaultKind::SlowDisk | FaultKind::Clock);
        let by = self.by.take_if(|_| needs_length).map_or(default.by, |length| length.0);
        ensure!(!needs_length || !by.is_zero(), "{kind} needs the key by, as in by = \"200ms\"");
        Ok(FaultStep {
            by,
            back: self.back.take_if(|_| kind == FaultKind::Clock).unwrap_or(default.back),
            trap: if kind == FaultKind::Request { self.take_trap()? } else { default.trap },
            partition: self.partition.take().unwrap_or(default.partition),
            cut: self.cut.take_if(|_| kind.has_cut()).unwrap_or(default.cut),
            discard: self.discard.take_if(|_| kind == FaultKind::PowerLoss).unwrap_or(default.discard),
            stall: self
                .stall
                .take_if(|_| kind == FaultKind::PowerLoss)
                .map_or(default.stall, |length| length.0),
            name: self.name.take(),
            optional: self.optional.take().unwrap_or(default.optional),
            ..default
        })
    }

    fn take_trap(&mut self) -> Result<Trap> {
        let given = self.api.take().context("a request fault needs the key api, as in api = \"Produce\"")?;
        let names: Vec<_> = CATCHABLE.iter().map(|api| format!("{api:?}")).collect();
        let place = names.iter().position(|name| name.eq_ignore_ascii_case(&given));
        let api = CATCHABLE
            [place.with_context(|| format!("unknown api {given:?}; choose from {}", names.join(", ")))?];
        let response = self.message.take() == Some(Message::Response);
        let only = self.only.take_if(|_| api == ApiKey::EndTxn && !response);
        let action = self.action.take().unwrap_or(Interception::Drop);
        Ok(Trap { api, response, action, commit: only.map(|end| end == TxnEnd::Commit) })
    }

    fn take_until(&mut self, condition: Condition) -> Result<UntilStep> {
        let awaits_acks = matches!(condition, Condition::Acknowledged | Condition::FreshAck);
        let counts = matches!(condition, Condition::Acknowledged | Condition::Consumed | Condition::Written);
        let acks = self.acks.take_if(|_| awaits_acks).map(|word| match word {
            AcksWord::Number(number) => number.to_string().parse(),
            AcksWord::Word(word) => word.parse(),
        });
        let default = UntilStep::new(condition);
        let step = UntilStep {
            partition: self.partition.take().unwrap_or(default.partition),
            of: self.of.take_if(|_| awaits_acks || condition.is_about_a_fault()),
            count: self.count.take_if(|_| counts).unwrap_or(default.count),
            acks: acks.transpose()?,
            timeout: self.timeout.take().map(|length| length.0),
            optional: self.optional.take().unwrap_or(default.optional),
            ..default
        };
        ensure!(step.acks != Some(Acks::None), "nothing is ever acknowledged under acks=0");
        Ok(step)
    }

    fn first_key(&self) -> Option<&'static str> {
        let keys = [
            ("heal", self.heal.is_some()),
            ("wait", self.wait.is_some()),
            ("until", self.until.is_some()),
            ("elect", self.elect.is_some()),
            ("on", self.on.is_some()),
            ("cut", self.cut.is_some()),
            ("discard", self.discard.is_some()),
            ("stall", self.stall.is_some()),
            ("by", self.by.is_some()),
            ("back", self.back.is_some()),
            ("api", self.api.is_some()),
            ("message", self.message.is_some()),
            ("action", self.action.is_some()),
            ("only", self.only.is_some()),
            ("name", self.name.is_some()),
            ("of", self.of.is_some()),
            ("count", self.count.is_some()),
            ("acks", self.acks.is_some()),
            ("partition", self.partition.is_some()),
            ("timeout", self.timeout.is_some()),
            ("optional", self.optional.is_some()),
        ];
        keys.into_iter().find_map(|(key, present)| present.then_some(key))
    }
}

/// The shortest table that means this step.
impl From<&Step> for StepTable {
    fn from(step: &Step) -> Self {
        fn unless<T: PartialEq>(default: T, value: T) -> Option<T> {
            (value != default).then_some(value)
        }
        let none = Self::default();
        match step {
            Step::Fault(fault) => {
                let default = FaultStep::new(fault.kind, fault.on);
                let cuts_power = fault.kind == FaultKind::PowerLoss;
                let trap = (fault.kind == FaultKind::Request).then_some(fault.trap);
                Self {
                    fault: Some(fault.kind),
                    on: unless(Role::usual_for(fault.kind), Some(fault.on))
                        .flatten()
                        .map(|role| role.to_string()),
                    cut: fault.kind.has_cut().then_some(fault.cut),
                    by: unless(default.by, fault.by).map(Length),
                    back: unless(default.back, fault.back),
                    api: trap.map(|trap| format!("{:?}", trap.api)),
                    message: trap
                        .map(|trap| if trap.response { Message::Response } else { Message::Request }),
                    action: trap.map(|trap| trap.action),
                    only: trap
                        .and_then(|trap| trap.commit)
                        .map(|commit| if commit { TxnEnd::Commit } else { TxnEnd::Abort }),
                    discard: cuts_power.then_some(fault.discard),
                    stall: unless(default.stall, fault.stall).filter(|_| cuts_power).map(Length),
                    name: fault.name.clone(),
                    partition: unless(default.partition, fault.partition),
                    optional: unless(default.optional, fault.optional),
                    ..none
                }
            }
            Step::Until(until) => {
                let default = UntilStep::new(until.condition);
                Self {
                    until: Some(until.condition),
                    of: until.of.clone(),
                    count: unless(default.count, until.count),
                    acks: until.acks.map(|acks| AcksWord::Word(acks.to_string())),
                    partition: unless(default.partition, until.partition),
                    timeout: until.timeout.map(Length),
                    optional: unless(default.optional, until.optional),
                    ..none
                }
            }
            Step::Heal(name) => Self { heal: Some(name.as_deref().unwrap_or("all").to_owned()), ..none },
            Step::Wait(length) => Self { wait: Some(Length(*length)), ..none },
            Step::Elect(election, partition) => {
                Self { elect: Some(*election), partition: unless(0, *partition), ..none }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn step(text: &str) -> Result<Step> {
        toml::from_str::<StepTable>(text)?.to_step()
    }

    #[test]
    fn reads_and_writes_each_verb() {
        let fault = FaultStep {
            cut: Cut::Peers,
            partition: 2,
            ..FaultStep::new(FaultKind::Partition, Role::Node(3))
        };
        let until =
            UntilStep { count: 5, acks: Some(Acks::Leader), ..UntilStep::new(Condition::Acknowledged) };
        for (text, expected) in [
            ("fault = 'partition'\non = 'node-3'\ncut = 'peers'\npartition = 2", Step::Fault(fault)),
            ("until = 'acknowledged'\ncount = 5\nacks = 1", Step::Until(until)),
            ("heal = 'all'", Step::Heal(None)),
            ("wait = '1s 500ms'", Step::Wait(Duration::from_millis(1500))),
            ("elect = 'unclean'", Step::Elect(Election::Unclean, 0)),
        ] {
            assert_eq!(step(text).unwrap(), expected);
            assert_eq!(step(&toml::to_string(&StepTable::from(&expected)).unwrap()).unwrap(), expected);
        }
    }

    #[test]
    fn names_what_is_wrong() {
        for (text, cause) in [
            ("on = 'leader'", "needs one of the keys"),
            ("fault = 'kill'", "needs the key on"),
            ("fault = 'kill'\non = 'boss'", "unknown role \"boss\""),
            ("fault = 'kill'\non = 'leader'\ncut = 'peers'", "the key cut does not go with"),
            ("fault = 'kill'\non = 'leader'\nuntil = 'leader'", "the key until does not go with"),
            ("until = 'acknowledged'\nacks = 0", "ever acknowledged"),
            ("until = 'fresh-ack'\ncount = 2", "the key count does not go with"),
            ("wait = '5'", "with a unit"),
            ("fault = 'delay'\non = 'leader'", "needs the key by"),
            ("fault = 'request'\napi = 'Produse'", "unknown api \"Produse\"; choose from Produce"),
            ("fault = 'request'\napi = 'Produce'\nonly = 'abort'", "the key only does not go with"),
            ("fault = 'kill'\non = 'client'", "every other fault at nodes"),
        ] {
            let error = format!("{:#}", step(text).unwrap_err());
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
