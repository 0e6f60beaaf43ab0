//! Edits to a list of steps that keep it a sound script.

use highwater_history::Partition;
use highwater_nemesis::{Condition, Step};

pub fn count_faults(steps: &[Step]) -> usize {
    steps.iter().filter(|step| matches!(step, Step::Fault(_))).count()
}

/// The stretches that end with a recovered cluster. Each can stand without the others.
pub fn episodes(steps: &[Step]) -> Vec<&[Step]> {
    let recovers =
        |step: &Step| matches!(step, Step::Until(until) if until.condition == Condition::Recovered);
    steps.split_inclusive(recovers).collect()
}

/// Without the step at `index` and, if that is a fault, the steps that are about it.
pub fn without(steps: &[Step], index: usize) -> Vec<Step> {
    let mut rest = steps[..index].to_vec();
    let Step::Fault(removed) = &steps[index] else { return [&rest[..], &steps[index + 1..]].concat() };
    let (mut is_latest, mut has_its_name) = (true, removed.name.is_some());
    for step in &steps[index + 1..] {
        let is_about_it = match step {
            Step::Fault(fault) => {
                is_latest = false;
                has_its_name &= fault.name != removed.name;
                false
            }
            Step::Heal(name) => has_its_name && *name == removed.name,
            Step::Until(until) if until.of.is_some() => has_its_name && until.of == removed.name,
            Step::Until(until) => is_latest && until.condition.is_about_a_fault(),
            Step::Wait(_) | Step::Elect(..) | Step::Raise(_) => false,
        };
        rest.extend((!is_about_it).then(|| step.clone()));
    }
    rest
}

pub fn renumber_partitions(steps: &[Step], renumber: impl Fn(Partition) -> Partition) -> Vec<Step> {
    let mut steps = steps.to_vec();
    for step in &mut steps {
        match step {
            Step::Fault(fault) => fault.partition = renumber(fault.partition),
            Step::Until(until) => until.partition = renumber(until.partition),
            Step::Elect(_, partition) => *partition = renumber(*partition),
            Step::Heal(_) | Step::Wait(_) | Step::Raise(_) => {}
        }
    }
    steps
}

/// Means the same with less to read: no name that nothing refers to, and no healing that the run's end does anyway.
pub fn tidy(steps: &[Step]) -> Vec<Step> {
    let is_used = |name: &String| {
        steps.iter().any(|step| match step {
            Step::Heal(healed) => healed.as_ref() == Some(name),
            Step::Until(until) => until.of.as_ref() == Some(name),
            _ => false,
        })
    };
    let mut tidied = steps.to_vec();
    for step in &mut tidied {
        if let Step::Fault(fault) = step {
            fault.name.take_if(|name| !is_used(name));
        }
    }
    while tidied.pop_if(|last| *last == Step::Heal(None)).is_some() {}
    tidied
}

#[cfg(test)]
mod tests {
    use super::*;
    use highwater_runner::scenario::Scenario;

    fn steps(tables: &str) -> Vec<Step> {
        Scenario::parse(format!("steps = [{tables}]").as_bytes()).unwrap().steps().unwrap()
    }

    #[test]
    fn a_fault_takes_the_steps_about_it_along_and_no_others() {
        let (first, second) =
            ("{ fault = 'kill', on = 'leader', name = 'a' }", "{ fault = 'pause', on = 'leader' }");
        let script = steps(&format!(
            "{first}, {{ until = 'deposed' }}, {{ until = 'leader' }}, {second}, {{ until = 'fenced' }},
             {{ until = 'out-of-isr', of = 'a' }}, {{ heal = 'a' }}, {first}, {{ heal = 'a' }}, {{ heal = 'all' }}"
        ));
        let expected = format!(
            "{{ until = 'leader' }}, {second}, {{ until = 'fenced' }}, {first}, {{ heal = 'a' }}, {{ heal = 'all' }}"
        );
        assert_eq!(without(&script, 0), steps(&expected));
    }

    #[test]
    fn tidying_keeps_only_the_names_in_use() {
        let script = |name| {
            format!(
                "{{ fault = 'kill', on = 'leader', name = 'a' }}, {{ fault = 'kill', on = 'leader'{name} }}, {{ heal = 'a' }}"
            )
        };
        assert_eq!(tidy(&steps(&(script(", name = 'b'") + ", { heal = 'all' }"))), steps(&script("")));
    }
}
