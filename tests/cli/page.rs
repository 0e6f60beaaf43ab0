//! A run's `report.html`, as text. `tests/browser` opens it.

mod agreement;
mod events;
mod text;

use crate::harness::Run;

fn page(run: &Run) -> String {
    std::fs::read_to_string(run.path("report.html")).unwrap()
}

/// The time and the words of each step that an example's story blames.
fn blamed_steps(page: &str, anchor: &str) -> Vec<(f64, String)> {
    let section = page.split_once(&format!("id=\"{anchor}\"")).unwrap().1.split_once("</section>").unwrap().0;
    let steps = section.split("</li>").filter_map(|item| Some(item.split_once("\"cause\" data-t=\"")?.1));
    steps
        .map(|step| step.split_once('"').unwrap())
        .map(|(t, words)| (t.parse().unwrap(), words.to_owned()))
        .collect()
}

#[test]
fn a_run_says_where_its_page_is() {
    let run = Run::of("--target sim --seed 3");
    run.assert_verdict("pass");
    assert!(run.stderr.contains(&run.path("report.html").display().to_string()), "{}", run.stderr);
    assert!(page(&run).contains("Every committed record survived"));
}

/// The page finds the election for itself, and must never tell another tale than the checker.
#[test]
fn stories_blame_the_election_and_the_power_loss_that_the_checker_names() {
    let plans = [
        "last-replica-standing --elr off",
        "all-power-loss",
        "unclean-election",
        "acks1-failover",
        "--time 30s --overlap 3 --elr off",
        "--time 30s --overlap 3 --topic-config unclean.leader.election.enable=true",
        "--time 30s --overlap 3 --elr off --faults kill,disk-loss,partition",
        "--time 20s --bug ack-before-replication",
    ];
    let mut causes = std::collections::BTreeSet::new();
    for (plan, seed) in plans.iter().flat_map(|plan| (1..=3).map(move |seed| (plan, seed))) {
        let run = Run::of(&format!("{plan} --target sim --seed {seed}"));
        let page = page(&run);
        for (index, finding) in run.result["findings"].as_array().unwrap().iter().enumerate() {
            let explanation = finding["explanation"].as_str().unwrap();
            let between = |start, end| Some(explanation.split_once(start)?.1.split_once(end)?.0);
            let is_loss = finding["kind"] == "lost-write" || finding["kind"] == "lost-read";
            let Some(epoch) = between("(leader epoch ", ")").filter(|_| is_loss) else { continue };
            let steps = blamed_steps(&page, &format!("finding-{}-1", index + 1));
            let context = format!("{plan} --seed {seed}: {explanation}\n{steps:#?}");
            assert!(steps.iter().any(|(_, words)| words.contains(&format!("(epoch {epoch})"))), "{context}");
            if let Some(time) = between("A power loss at ", "s ") {
                assert!((steps[0].0 - time.parse::<f64>().unwrap()).abs() < 0.006, "{context}");
            }
            causes.insert(finding["cause"].as_str().unwrap().to_owned());
        }
    }
    assert_eq!(
        Vec::from_iter(causes),
        ["disk-loss", "leader-change", "unclean-election", "unflushed-leader"]
    );
}
