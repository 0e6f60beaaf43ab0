//! `highwater report` on one run or history.

use std::fs::File;

use crate::campaign::{Desk, Outcome, PASSES};

const HISTORY: &str = include_str!("../stored/format-1/history.jsonl");
const JEPSEN: &str = "{:index 0 :time 0 :type :invoke :process 0 :f :send :value [[:send 1 7]]}
{:index 1 :time 1 :type :ok :process 0 :f :send :value [[:send 1 [0 7]]]}
{:index 2 :time 2 :type :invoke :process 1 :f :poll :value [[:poll]]}
{:index 3 :time 3 :type :ok :process 1 :f :poll :value [[:poll {1 [[0 7] [1 7]]}]]}
";

#[test]
fn a_history_gets_the_same_page_from_a_folder_a_file_and_standard_input() {
    let desk = Desk::new();
    desk.write("run/history.jsonl", HISTORY);
    desk.write("elsewhere/theirs.txt", HISTORY);
    desk.run("report run --json").is("violation");
    let page = desk.read("run/report.html");
    assert!(page.contains("unflushed-leader") && page.contains("id=\"lanes\""));
    desk.run("report elsewhere/theirs.txt --json").is("violation");
    desk.run("report run --json --out new/folder").is("violation");
    let mut piped = desk.command("report - --json --out piped.html");
    Outcome::from(piped.stdin(File::open(desk.path("run/history.jsonl")).unwrap()).output().unwrap())
        .is("violation");
    for name in ["elsewhere/report.html", "new/folder/report.html", "piped.html"] {
        assert!(desk.read(name) == page, "{name}");
    }
}

#[test]
fn a_jepsen_history_gets_a_page() {
    let desk = Desk::new();
    desk.write("history.edn", JEPSEN);
    desk.run("report history.edn --json").is("violation");
    assert!(desk.read("report.html").contains("duplicate"));
}

#[test]
fn a_pruned_run_gets_a_page_but_no_other_page_is_replaced() {
    let desk = Desk::new();
    desk.campaign(&format!("{PASSES} --runs 1 --seed 1")).is("pass");
    for _ in 0..2 {
        desk.run("report out/runs/seed-1 --json").is("pass");
    }
    assert!(desk.read("out/runs/seed-1/report.html").contains("Every committed record survived"));
    desk.write("mine/report.html", "<p>mine</p>");
    for out in ["mine", "out"] {
        desk.run(&format!("report out/runs/seed-1 --out {out}")).is_refused("is not a run's page");
    }
    assert_eq!(desk.read("mine/report.html"), "<p>mine</p>");
    desk.run("report mine").is_refused("neither a campaign's folder nor a run's");
    desk.run("report gone").is_refused("cannot read gone");
    desk.run("report out --guarantee kafka").is_refused("other rules");
}
