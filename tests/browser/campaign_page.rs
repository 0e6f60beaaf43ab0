use tempfile::TempDir;

use crate::browser::Browser;
use crate::highwater;

#[test]
#[ignore = "needs Chromium"]
fn tier_browser_a_red_campaign_leads_to_the_story_of_a_failing_run() {
    let folder = TempDir::new().unwrap();
    highwater("campaign --target sim --bug ack-before-replication --runs 4 --seed 1 --out", folder.path());
    let mut page = Browser::open(&folder.path().join("report.html"));
    assert!(page.text(".group.failed h2").contains("lost-write"));
    assert!(page.text(".group.failed pre").starts_with("highwater replay "));
    page.assert_quiet();

    page.click(".group.failed a.open");
    page.wait_for(
        "location.pathname.includes('/runs/seed-') && document.querySelector('#lanes .water') !== null",
    );
    assert!(page.text("body").contains("lost-write"));
}
