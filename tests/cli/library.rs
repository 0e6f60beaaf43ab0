//! The runner as a library, on real processes. Its tests on the simulator are in runner/tests.

use highwater_runner::{Kind, Scenario, Verdict, set_helper_program};

#[test]
fn a_test_with_threads_of_its_own_runs_a_real_cluster() {
    set_helper_program(env!("CARGO_BIN_EXE_highwater"));
    let folder = tempfile::tempdir().unwrap();
    let scenario = Scenario::load("unclean-election").unwrap().with_seed(1);
    let result = scenario.plan().unwrap().run(folder.path()).unwrap();
    assert_eq!(result.verdict, Verdict::Violation);
    assert!(result.findings.iter().any(|finding| finding.kind == Kind::LostWrite && !finding.permitted));
    assert!(folder.path().join("report.html").exists() && folder.path().join("logs/node-1.log").exists());
}
