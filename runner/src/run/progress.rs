//! The live line on stderr. Where that is no terminal, it shows nothing.

use std::time::Duration;

use highwater_interfaces::View;
use indicatif::{HumanCount, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

pub struct Progress(ProgressBar);

impl Progress {
    pub fn new(visible: bool) -> Self {
        let target = if visible { ProgressDrawTarget::stderr() } else { ProgressDrawTarget::hidden() };
        let style = ProgressStyle::with_template("{spinner} {msg}").expect("the template is valid");
        Self(
            ProgressBar::with_draw_target(None, target)
                .with_style(style)
                .with_finish(ProgressFinish::AndClear),
        )
    }

    pub fn show(&self, elapsed: Duration, view: &View, interrupted: bool) {
        if self.0.is_hidden() {
            return;
        }
        let in_force = view.faults.values().map(|fault| format!("{} on {:?}", fault.kind, fault.nodes));
        let now = match in_force.collect::<Vec<_>>().join(", ") {
            _ if interrupted => "healing and checking (Ctrl-C again to quit)".to_owned(),
            _ if view.partitions.is_empty() => "starting the cluster".to_owned(),
            faults => faults,
        };
        self.0.set_message(format!(
            "{:.0} s  sent {}  acked {}  polled {}  faults {}  {now}",
            elapsed.as_secs_f64(),
            HumanCount(view.sent),
            HumanCount(view.acknowledged.values().sum()),
            HumanCount(view.consumed),
            view.faults_applied,
        ));
        self.0.tick();
    }
}
