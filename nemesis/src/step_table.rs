//! A step as a scenario file spells it: one table with one verb.

use anyhow::{Context, Result, bail, ensure};
use highwater_history::{Acks, FaultKind, Partition};
use serde::{Deserialize, Serialize};

use crate::faults::{FaultType, profile, with_inner};
use crate::options::Options;
use crate::{Condition, Election, Fault, FaultStep, Length, RaiseStep, Role, Step, UntilStep};

/// People write `acks = 1` and `acks = "all"` alike.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "0, 1 or \"all\"")]
enum AcksWord {
    Number(i64),
    Word(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepTable {
    fault: Option<FaultKind>,
    heal: Option<String>,
    wait: Option<Length>,
    until: Option<Condition>,
    elect: Option<Election>,
    raise: Option<String>,
    on: Option<String>,
    /// Every key that has no field here.
    #[serde(flatten)]
    options: Options,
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
        } else if let Some(feature) = rest.raise.take() {
            let optional = rest.optional.take().unwrap_or(false);
            Step::Raise(RaiseStep { feature: Some(feature).filter(|name| name != "all"), optional })
        } else {
            bail!("a step needs one of the keys fault, heal, until, wait, elect and raise");
        };
        match toml::Table::try_from(rest)?.keys().next() {
            Some(key) => bail!("the key {key} does not go with \"{step}\""),
            None => Ok(step),
        }
    }

    fn take_fault(&mut self, kind: FaultKind) -> Result<FaultStep> {
        let on = self.on.take().map(|role| role.parse()).transpose()?.or(profile(kind).default_role);
        let on = on.context("a fault needs the key on, as in on = \"leader\"")?;
        ensure!(
            (on == Role::Client) == (kind == FaultKind::ClientCrash),
            "client-crash is aimed at a client, and every other fault at nodes"
        );
        let needs_no_node = profile(kind).default_role == Some(Role::Cluster);
        ensure!(on != Role::Cluster || needs_no_node, "{kind} is aimed at nodes, not at the cluster");
        ensure!(
            on == Role::Cluster || !needs_no_node || kind == FaultKind::AlterConfig,
            "{kind} is aimed at no node; leave the key on out"
        );
        ensure!(
            self.name.as_deref() != Some("all"),
            "a fault cannot be named \"all\", which heals every fault"
        );
        let mut fault = Fault::from(kind);
        with_inner!(&mut fault, fault => fault.read(&mut self.options))?;
        let (partition, optional) =
            (self.partition.take().unwrap_or(0), self.optional.take().unwrap_or(false));
        Ok(FaultStep { fault, on, partition, name: self.name.take(), optional })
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
}

/// The shortest table that means this step.
impl From<&Step> for StepTable {
    fn from(step: &Step) -> Self {
        fn unless<T: PartialEq>(default: T, value: T) -> Option<T> {
            (value != default).then_some(value)
        }
        let none = Self::default();
        match step {
            Step::Fault(step) => {
                let mut options = Options::default();
                with_inner!(&step.fault, fault => fault.write(&mut options));
                Self {
                    fault: Some(step.kind()),
                    on: (Some(step.on) != profile(step.kind()).default_role).then(|| step.on.to_string()),
                    options,
                    name: step.name.clone(),
                    partition: unless(0, step.partition),
                    optional: unless(false, step.optional),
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
            Step::Raise(RaiseStep { feature, optional }) => {
                let raise = Some(feature.as_deref().unwrap_or("all").to_owned());
                Self { raise, optional: unless(false, *optional), ..none }
            }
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

    use highwater_history::Cut;

    use super::*;
    use crate::faults;

    fn step(text: &str) -> Result<Step> {
        toml::from_str::<StepTable>(text)?.to_step()
    }

    #[test]
    fn reads_and_writes_each_verb() {
        let fault = FaultStep { partition: 2, ..faults::Partition { cut: Cut::Peers }.on(Role::Node(3)) };
        let until =
            UntilStep { count: 5, acks: Some(Acks::Leader), ..UntilStep::new(Condition::Acknowledged) };
        for (text, expected) in [
            ("fault = 'partition'\non = 'node-3'\ncut = 'peers'\npartition = 2", Step::Fault(fault)),
            ("until = 'acknowledged'\ncount = 5\nacks = 1", Step::Until(until)),
            ("raise = 'all'\noptional = true", Step::Raise(RaiseStep { feature: None, optional: true })),
            (
                "fault = 'upgrade'\non = 'next'\nback = true",
                Step::Fault(faults::Upgrade { back: true }.on(Role::Next)),
            ),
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
            ("fault = 'kill'\non = 'leader'\nnmae = 'x'", "the key nmae does not go with \"kill on leader\""),
            ("fault = 'partition'\non = 'leader'\ncut = 'pears'", "cut: unknown variant `pears`"),
            ("fault = 'clock'\non = 'leader'\nby = 5", "by: 5 has no unit"),
            ("fault = 'delay'\non = 'leader'\nby = '2h'", "by must be at most 1h, not 2h"),
            ("fault = 'kill'\non = 'client'", "every other fault at nodes"),
        ] {
            let error = format!("{:#}", step(text).unwrap_err());
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
