//! The fsync journal of a plain machine, above all when a kill falls between an action and its line.

use highwater_sandbox::{Discard, Machine, power_loss};

use crate::fixture::*;

crate::cases![
    synced_bytes_survive_a_kill_at_any_step_of_a_rename,
    synced_bytes_survive_a_removal_that_never_happened,
    a_renamed_folder_takes_its_files_along,
    a_line_cut_short_is_ignored,
    a_malformed_line_is_an_error_and_cuts_nothing,
    the_probe_explains_whatever_is_missing,
];

/// Runs a script in which `note` writes to the journal.
fn noting(lab: &Lab, name: &str, script: &str) -> Machine {
    let machine = lab.machine(name);
    let script = format!(r#"set -e; note() {{ printf "$1" >>"$HIGHWATER_FSYNC_JOURNAL"; }}; {script}"#);
    succeed(&machine, &shell(&machine, &script));
    machine
}

fn after_power_loss(lab: &Lab, name: &str, script: &str, file: &str) -> String {
    let machine = noting(lab, name, script);
    cut_power(&machine, Discard::All, 0);
    String::from_utf8(read(&machine, file).unwrap()).unwrap()
}

fn synced_bytes_survive_a_kill_at_any_step_of_a_rename(lab: &Lab) {
    for (old, new) in [("old", "longer"), ("longer", "new")] {
        let set_up = format!(
            r"printf {old} >state; note 'sync\t{}\tstate\n'; printf {new} >tmp; note 'sync\t{}\ttmp\n'",
            old.len(),
            new.len()
        );
        let (action, line) = ("mv tmp state", r"note 'rename\ttmp\tstate\n'");
        let cases = [(line, old), (action, new), (&format!("{action}; {line}"), new)];
        for (index, (steps, expected)) in cases.into_iter().enumerate() {
            let found =
                after_power_loss(lab, &format!("{old}-{index}"), &format!("{set_up}; {steps}"), "state");
            assert_eq!(found, expected, "{steps}");
        }
    }
}

fn synced_bytes_survive_a_removal_that_never_happened(lab: &Lab) {
    let script = r"printf kept >f; note 'sync\t4\tf\nremove\tf\n'";
    assert_eq!(after_power_loss(lab, "a", script, "f"), "kept");
}

fn a_renamed_folder_takes_its_files_along(lab: &Lab) {
    let script = r"mkdir a; printf kept-lost >a/f; mv a b; note 'sync\t4\t./a/f\nrename\ta\tb\n'";
    assert_eq!(after_power_loss(lab, "a", script, "b/f"), "kept");
}

fn a_line_cut_short_is_ignored(lab: &Lab) {
    let script = r"printf kept-lost >f; note 'sync\t4\tf\nsync\t9\tf'";
    assert_eq!(after_power_loss(lab, "a", script, "f"), "kept");
}

fn a_malformed_line_is_an_error_and_cuts_nothing(lab: &Lab) {
    let machine = noting(lab, "a", r"printf kept >f; note 'sync\tfour\tf\n'");
    let error = power_loss(&[&machine], Discard::All, 0).unwrap_err().to_string();
    assert!(error.contains(r#"malformed line: "sync\tfour\tf""#), "{error}");
    assert_eq!(read(&machine, "f").unwrap(), b"kept");
}

fn the_probe_explains_whatever_is_missing(_: &Lab) {
    let capabilities = highwater_sandbox::probe();
    assert_eq!(capabilities.len(), 6);
    for capability in &capabilities {
        assert_eq!([capability.problem.is_none(), capability.fix.is_none()], [capability.available; 2]);
    }
    eprintln!("{capabilities:#?}");
    let entered = highwater_sandbox::Sandbox::enter();
    assert!(entered.is_ok() || capabilities.iter().any(|capability| !capability.available));
}
