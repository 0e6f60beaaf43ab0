use highwater_checker::{Checker, Kind, RunResult};
use highwater_history::Reader;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::browser::{Browser, CONTROL};
use crate::highwater;

const LOSS: &str = "last-replica-standing --elr off --seed 5";
const HOSTILE: &str = "</script><!--<script>alert(1)</script><img src=x onerror=alert(2)>\u{2028}\"'&amp;";

fn simulate(flags: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    highwater(&format!("run {flags} --target sim --out"), folder.path());
    folder
}

fn open(folder: &TempDir) -> Browser {
    Browser::open(&folder.path().join("report.html"))
}

fn open_text(folder: &TempDir, page: &str) -> Browser {
    std::fs::write(folder.path().join("report.html"), page).unwrap();
    open(folder)
}

fn judge(history: &str) -> (RunResult, String) {
    let (header, entries) = Reader::new(history.as_bytes()).unwrap();
    let entries: Vec<_> = entries.map(Result::unwrap).collect();
    let mut checker = Checker::new(header.clone());
    entries.iter().for_each(|entry| checker.push(entry).unwrap());
    let result = checker.finish();
    let page = highwater_report::Setup::default().run_page(&result, &header, entries);
    (result, page)
}

/// The seconds at the two edges of the timeline.
fn range(page: &mut Browser) -> (f64, f64) {
    let text = page.text("#range").replace('s', "");
    let (from, to) = text.split_once(" to ").unwrap();
    (from.parse().unwrap(), to.parse().unwrap())
}

fn length(page: &mut Browser) -> f64 {
    let (from, to) = range(page);
    to - from
}

#[test]
#[ignore = "needs Chromium"]
fn tier_browser_a_pass_zooms_by_mouse_and_changes_partition_and_theme() {
    let folder = simulate("--seed 3 --time 40s");
    let mut page = open(&folder);
    assert!(page.text("h1").starts_with("pass Every committed record survived"));
    assert_eq!(page.texts(".example"), [""; 0]);
    assert_eq!(page.texts("#lanes .name")[..4], ["Broker 1", "Broker 2", "Broker 3", "Controller 101"]);
    let (whole, ticks) = (length(&mut page), page.texts("#lanes .time"));

    let (from, to) = (page.point_in("#plot", 0.4), page.point_in("#plot", 0.6));
    page.drag(from, to);
    let dragged = length(&mut page);
    assert!((0.2..0.3).contains(&(dragged / whole)), "{dragged} of {whole}");
    assert_ne!(page.texts("#lanes .time"), ticks);
    let before = page.text("#range");
    page.wheel(from, -120.0, CONTROL);
    page.wait_for(&format!("document.getElementById('range').textContent !== {}", json!(before)));
    assert!(length(&mut page) < dragged);
    page.hover(from);
    assert!(page.text("#readout").contains("high watermark: "));
    page.click("[data-key='0']");
    assert_eq!(length(&mut page), whole);

    let leaders = |page: &mut Browser| {
        page.eval("[...document.querySelectorAll('#lanes .leader')].map(it => it.innerHTML)")
    };
    page.eval("document.getElementById('partition').value = 0; partition.dispatchEvent(new Event('change'))");
    page.texts("#lanes");
    let first = leaders(&mut page);
    page.tab_to("#partition");
    page.press("ArrowDown");
    page.texts("#lanes");
    assert_ne!(leaders(&mut page), first);

    let background = |page: &mut Browser| page.eval("getComputedStyle(document.body).backgroundColor");
    let light = background(&mut page);
    page.click("#theme");
    assert_ne!(background(&mut page), light);
    page.assert_quiet();
}

#[test]
#[ignore = "needs Chromium"]
fn tier_browser_choosing_a_finding_zooms_to_its_story() {
    let folder = simulate("--bug ack-before-replication --seed 2 --time 40s");
    let mut page = open(&folder);
    let whole = length(&mut page);
    let name = page.text(".findings a[href='#finding-1-2']");
    page.click(".findings a[href='#finding-1-2']");
    assert_eq!(page.texts(".example").len(), 1);
    assert!(page.text(".example h2").contains(&format!("lost-write: {name},")));
    let (from, to) = range(&mut page);
    assert!(to - from < whole / 4.0, "{from} to {to}");
    let blamed = page.texts(".steps .cause time");
    assert_eq!(blamed.len(), 2);
    assert!(blamed.iter().all(|time| (from..to).contains(&time.trim_end_matches('s').parse().unwrap())));
    assert_eq!(page.texts("#lanes .pin.cause").len(), 2);
    assert_eq!(page.texts(".logs table").len(), 2);
    page.assert_quiet();
}

#[test]
#[ignore = "needs Chromium"]
fn tier_browser_a_loss_can_be_explored_by_keyboard_alone() {
    let folder = simulate(LOSS);
    let mut page = open(&folder);
    assert!(page.text("h1").starts_with("violation"));
    page.tab_to(".findings a[href='#finding-2-3']");
    page.press("Enter");
    assert!(page.text(".example h2").contains("lost-read"));
    assert_eq!(page.eval("document.activeElement.matches('#plot:focus-visible')"), true);

    page.press("0");
    let whole = length(&mut page);
    page.press("+");
    page.press("+");
    let (from, to) = range(&mut page);
    assert!((to - from - whole / 4.0).abs() < 0.05);
    page.press("ArrowRight");
    assert!(range(&mut page).0 > from);
    page.press("-");
    assert!((length(&mut page) - whole / 2.0).abs() < 0.05);
    let reached_the_fault = (0..50).any(|_| {
        page.press("n");
        page.text("#spoken").contains("lost power")
    });
    assert!(reached_the_fault);

    page.tab_to(".example a[href='#finding-2-1']");
    page.press("Enter");
    assert_eq!(page.eval("document.activeElement.closest('.example').id"), "finding-2-1");
    page.assert_quiet();
}

#[test]
#[ignore = "needs Chromium"]
fn tier_browser_a_cycle_is_drawn_with_its_words() {
    let folder = TempDir::new().unwrap();
    let key = json!(HOSTILE);
    let first = format!("[[:send {key} [0 1]] [:poll {{:y [[0 2]]}}]]");
    let second = format!("[[:send :y [0 2]] [:poll {{{key} [[0 1]]}}]]");
    let history = format!(
        "{{:type :invoke, :process 0, :f :txn, :value [[:send {key} 1] [:poll]]}}
         {{:type :invoke, :process 1, :f :txn, :value [[:send :y 2] [:poll]]}}
         {{:type :ok, :process 0, :f :txn, :value {first}}}
         {{:type :ok, :process 1, :f :txn, :value {second}}}\n"
    );
    let path = folder.path().join("history.edn");
    std::fs::write(&path, history).unwrap();
    let result: RunResult = serde_json::from_slice(&highwater("check --json --no-ww-deps", &path)).unwrap();
    let cycle = &result.findings[0].examples[0].cycle;

    let mut page = open_text(&folder, &highwater_report::Setup::default().result_page(&result));
    page.click(".findings a");
    assert_eq!(page.texts("#timeline"), [""; 0]);
    assert_eq!(page.texts(".ring .arc").len(), 2);
    assert_eq!(page.texts(".edge span"), cycle.iter().map(|step| step.because.clone()).collect::<Vec<_>>());
    assert!(page.text(".chain").contains("</script>"));
    page.assert_quiet();
}

/// Puts hostile text in every free string of a line, and moves its values and offsets above 2^53.
fn spoil(line: &mut Value, key: &str) {
    const BEYOND_DOUBLES: u64 = (1 << 60) + 1;
    let raise = |number: &mut Value| *number = json!(number.as_u64().unwrap() + BEYOND_DOUBLES);
    match (key, line) {
        ("name" | "version" | "scenario" | "workload" | "role" | "error", line) => *line = json!(HOSTILE),
        ("value" | "offset" | "start" | "end", line) => raise(line),
        ("records", Value::Array(records)) => {
            records.iter_mut().flat_map(|it| it.as_array_mut().unwrap()).for_each(raise)
        }
        (_, Value::Array(items)) => items.iter_mut().for_each(|item| spoil(item, key)),
        (_, Value::Object(fields)) => fields.iter_mut().for_each(|(key, field)| spoil(field, key)),
        _ => {}
    }
}

#[test]
#[ignore = "needs Chromium"]
fn tier_browser_hostile_text_stays_text_and_huge_numbers_stay_exact() {
    let folder = simulate(LOSS);
    let history = std::fs::read_to_string(folder.path().join("history.jsonl")).unwrap();
    let mut lines: Vec<Value> = history.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    lines.iter_mut().for_each(|line| spoil(line, ""));
    let t = lines.pop().unwrap()["t"].as_u64().unwrap();
    lines.push(json!({"t": t + 1, "type": "not-checked", "what": HOSTILE, "why": HOSTILE}));
    lines.push(json!({"t": t + 2, "type": "exited", "node": 2, "status": HOSTILE, "log": HOSTILE}));
    lines.push(json!({"t": t + 3, "type": "end", "ending": "finished"}));
    let history: String = lines.iter().map(|line| format!("{line}\n")).collect();
    let (result, page) = judge(&history);

    let mut page = open_text(&folder, &page);
    assert_eq!(page.eval("document.querySelectorAll('img, script').length"), 2);
    assert!(page.eval("document.title").as_str().unwrap().contains(HOSTILE));
    assert!(page.text(".facts").contains(HOSTILE) && page.text(".caveats").contains(HOSTILE));
    let example = &result.findings[0].examples[0];
    let (value, offset) = (example.value.unwrap(), example.offset.unwrap());
    assert!(page.texts(".cell.own").contains(&format!("#{value}")));
    assert!(page.texts(".logs .here th").contains(&offset.to_string()));
    let during_a_fault = page.point_in("#plot", 0.35);
    page.hover(during_a_fault);
    let readout = page.text("#readout");
    assert!(readout.contains(HOSTILE), "{readout}");
    let probed = |shown: &str| history.contains(&format!("\"offset\":{}", shown.replace(',', "")));
    let shown = readout.split("high watermark: ").nth(1).unwrap().split_whitespace().next().unwrap();
    assert!(shown.len() == 25 && probed(shown), "{shown}");

    let crash = result.findings.iter().position(|finding| finding.kind == Kind::BrokerCrash).unwrap();
    page.click(&format!(".findings a[href='#finding-{}-1']", crash + 1));
    assert_eq!(page.text(".example pre"), HOSTILE);
    assert!(page.text(".steps").contains(&format!("Node 2 exited: {HOSTILE}")));
    assert_eq!(page.texts("#lanes .mark.trouble").len(), 1);
    page.assert_quiet();
}

#[test]
#[ignore = "needs Chromium"]
fn tier_browser_the_verdict_and_every_story_read_without_scripts() {
    let folder = simulate(LOSS);
    let mut page = open(&folder);
    page.call("Emulation.setScriptExecutionDisabled", json!({"value": true}));
    page.visit(&folder.path().join("report.html"));
    page.wait_for("document.getElementById('theme')?.hidden === true");
    let text = page.eval("document.body.innerText");
    for words in ["committed records lost", "flush.messages=1 prevents this", "The timeline needs JavaScript"]
    {
        assert!(text.as_str().unwrap().contains(words), "{words}: {text}");
    }
    assert_eq!(text.as_str().unwrap().matches("Before the power loss").count(), 10);
}

#[test]
#[ignore = "needs Chromium"]
fn tier_browser_lanes_follow_a_reassignment_a_new_min_isr_and_a_fault_without_effect() {
    let state = |t: u64, replicas: &[u32], isr: &[u32]| {
        json!({"t": t * 1_000_000_000, "type": "partition-state", "partition": 0, "leader": 1, "epoch": 0,
               "replicas": replicas, "isr": isr, "source": "controller"})
    };
    let lines = [
        json!({"format": 1, "target": {"brokers": [1, 2, 3, 4]},
               "topic": {"name": "t", "partitions": 1, "replication_factor": 3, "min_insync_replicas": 2}}),
        state(0, &[1, 2, 3], &[1, 2]),
        json!({"t": 1, "type": "fault", "id": 0, "kind": "kill", "nodes": [2]}),
        json!({"t": 4_000_000_000_u64, "type": "settings", "topic": "t", "node": 1, "since": 0,
               "values": {"min.insync.replicas": "3"}}),
        state(7, &[1, 2, 4], &[1, 2, 4]),
        json!({"t": 10_000_000_000_u64, "type": "end", "ending": "finished"}),
    ];
    let folder = TempDir::new().unwrap();
    let (_, page) = judge(&lines.map(|line| format!("{line}\n")).concat());
    let mut page = open_text(&folder, &page);
    assert_eq!(page.texts("#lanes .unavailable text"), ["3.00 s"]);
    assert_eq!(page.texts("#lanes .out text"), ["out of the ISR"]);
    assert_eq!(page.texts("#lanes .no-effect text"), ["kill fault, with no effect seen"]);
    let mut readout_at = |share| {
        let point = page.point_in("#plot", share);
        page.hover(point);
        ["Broker 3", "Broker 4"].map(|name| page.text("#readout").contains(name))
    };
    assert_eq!([readout_at(0.3), readout_at(0.9)], [[true, false], [false, true]]);
    page.assert_quiet();
}
