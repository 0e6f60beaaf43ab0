//! `--shard`, and `highwater report`.

use serde_json::json;

use crate::campaign::{Desk, LOSES, PASSES, REPORTS, each};

fn shard(desk: &Desk, arguments: &str, shard: &str, out: &str) {
    let outcome = desk.run(&format!("campaign {arguments} --shard {shard} --out {out}"));
    assert!(matches!(outcome.code, Some(0 | 1)), "{}", outcome.stderr);
}

#[test]
fn merged_shards_equal_the_whole_campaign_and_stand_alone() {
    let (desk, arguments) = (Desk::new(), "--target sim --bug ack-before-replication --runs 5 --seed 1");
    let whole = desk.campaign(arguments).is("violation");
    shard(&desk, arguments, "1/2", "a");
    shard(&desk, arguments, "2/2", "b");
    let merged = desk.run("report b a --json --out all").is("violation");
    for key in ["seed", "outcomes", "counts", "faults", "runs_that_reached", "not_checked", "inconclusive"] {
        assert_eq!(merged[key], whole[key], "{key}");
    }
    for (list, key) in [("runs", "seed"), ("runs", "outcome"), ("findings", "count"), ("findings", "runs")] {
        assert_eq!(each(&merged[list], key), each(&whole[list], key), "{list}: {key}");
    }
    ["a", "b"].iter().for_each(|name| std::fs::remove_dir_all(desk.path(name)).unwrap());
    assert!(REPORTS.iter().all(|report| desk.path("all").join(report).exists()));
    let page = desk.read("all/report.html");
    let links: Vec<_> =
        page.split("href=\"runs/").skip(1).map(|rest| rest.split('"').next().unwrap()).collect();
    assert!(
        !links.is_empty() && links.iter().all(|link| desk.path("all/runs").join(link).exists()),
        "{links:?}"
    );
}

#[test]
fn a_missing_shard_is_no_pass_until_it_comes() {
    let (desk, arguments) = (Desk::new(), format!("{PASSES} --runs 3"));
    shard(&desk, &arguments, "1/3", "a");
    shard(&desk, &arguments, "3/3", "c");
    desk.run("report a --json").is("inconclusive");
    let result = desk.run("report a c --json --out all").is("inconclusive");
    assert_eq!(result["missing_shards"], json!([2]));
    assert!(
        REPORTS.iter().all(|report| desk.read(&format!("all/{report}")).contains("shard 2/3 is missing"))
    );
    shard(&desk, &arguments, "2/3", "b");
    // No shard was given a seed, and they agree all the same.
    assert_eq!(each(&desk.run("report a b c --json --out all").is("pass")["runs"], "seed"), json!([1, 2, 3]));
}

#[test]
fn an_unfinished_shard_is_no_pass() {
    let (desk, arguments) = (Desk::new(), format!("{PASSES} --runs 2"));
    shard(&desk, &arguments, "1/2", "a");
    shard(&desk, &arguments, "2/2", "b");
    let manifest = desk.read("b/campaign.json");
    desk.write("b/runs.jsonl", "");
    for (state, reason) in
        [("finished", "stops after 0 of 1"), ("running", "killed"), ("cancelled", "cancelled")]
    {
        desk.write("b/campaign.json", manifest.replace("finished", state));
        let doubt = desk.run("report a b --json").is("inconclusive")["inconclusive"][0].to_string();
        assert!(doubt.contains("shard 2/2") && doubt.contains(reason), "{doubt}");
    }
}

#[test]
fn repeated_foreign_and_damaged_shards_are_refused() {
    let (desk, arguments) = (Desk::new(), format!("{PASSES} --runs 2"));
    shard(&desk, &arguments, "1/2", "a");
    for (number, (other, cause)) in [
        (format!("{arguments} --seed 9"), "its first seed is 9, not 1"),
        (format!("{LOSES} --runs 2"), "is not of the same campaign as a"),
        (format!("{PASSES} --runs 3"), "another --runs"),
        (format!("{arguments} --allow duplicate"), "another --allow"),
    ]
    .iter()
    .enumerate()
    {
        shard(&desk, other, "2/2", &format!("b{number}"));
        desk.run(&format!("report a b{number} --out all")).is_refused(cause);
    }
    desk.run("report a a --out all").is_refused("both hold shard 1/2");
    desk.run("report a gone --out all").is_refused("gone does not exist");
    desk.run("report a a/runs --out all").is_refused("is not a campaign's folder");
    desk.run("report a --out b0").is_refused("holds a campaign that this would overwrite");
    desk.run(&format!("campaign {arguments} --shard 2/2 --out a")).is_refused("a holds shard 1");
    let log = desk.read("a/runs.jsonl");
    for (damaged, cause) in [(log.repeat(2), "comes twice"), (format!("{log}?\n"), "runs.jsonl, line 2")] {
        desk.write("a/runs.jsonl", damaged);
        desk.run("report a --out all").is_refused(cause);
    }
    assert!(!desk.path("all").exists());
}

#[test]
fn a_folder_of_the_wrong_kind_gets_the_right_command() {
    let desk = Desk::new();
    desk.run(&format!("campaign {PASSES} --runs 2 --shard 1/2 --out all/one"));
    desk.run("report all").is_refused("all/*");
    desk.run("run all/one/runs/seed-1").is_refused("highwater replay");
}
