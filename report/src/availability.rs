//! The sentences about outages and latency.

use highwater_checker::availability::{Availability, FaultOutage, Percentiles};

use crate::text::commas;

const FAULTS_IN_SUMMARY: usize = 3;

/// The totals, the costliest faults, and how far the figures can be trusted.
pub fn outages(measured: &Availability) -> Vec<String> {
    let each = worst_faults(measured, FAULTS_IN_SUMMARY).into_iter().map(|it| {
        let reads = it.without_reads_ms.map(|millis| format!(", {} without reads", length(millis)));
        format!("{}: {} without writes{}", fault(it), length(it.without_writes_ms), reads.unwrap_or_default())
    });
    [totals(measured)].into_iter().chain(each).chain(caveat(measured)).collect()
}

pub fn totals(measured: &Availability) -> String {
    let writes = match measured.longest_outage_ms {
        0 => "writes never stopped".to_owned(),
        longest => {
            format!(
                "writes stopped for {} at the longest, {} in all",
                length(longest),
                length(measured.total_outage_ms)
            )
        }
    };
    let limit = measured.max_outage_ms.map(|limit| format!(" (limit {})", length(limit))).unwrap_or_default();
    let reads = match measured.longest_read_outage_ms.zip(measured.total_read_outage_ms) {
        None => String::new(),
        Some((0, _)) => "; reads never stopped".to_owned(),
        Some((longest, total)) => format!("; reads for {}, {} in all", length(longest), length(total)),
    };
    writes + &limit + &reads
}

pub fn caveat(measured: &Availability) -> Option<String> {
    let matters = measured.longest_outage_ms > 0 || measured.max_outage_ms.is_some();
    (measured.on_shortened_timeouts && matters)
        .then(|| "measured on shortened timeouts; --timeouts kafka uses Kafka's own".to_owned())
}

/// At most this many of those that cost anything, the costliest first.
pub fn worst_faults(measured: &Availability, most: usize) -> Vec<&FaultOutage> {
    let cost = |fault: &&FaultOutage| (fault.without_writes_ms, fault.without_reads_ms.unwrap_or(0));
    let mut faults = Vec::from_iter(measured.faults.iter().filter(|fault| cost(fault) > (0, 0)));
    faults.sort_by_key(|fault| std::cmp::Reverse(cost(fault)));
    faults.truncate(most);
    faults
}

/// Such as `kill on node 2 at 1.5 s`.
pub fn fault(FaultOutage { kind, nodes, seconds, .. }: &FaultOutage) -> String {
    let nodes = match &nodes[..] {
        [] => String::new(),
        [node] => format!(" on node {node}"),
        [_, _] | [_, _, _] => format!(" on nodes {}", commas(nodes)),
        _ => format!(" on {} nodes", nodes.len()),
    };
    format!("{kind}{nodes} at {seconds:.1} s")
}

pub fn latencies(measured: &Availability) -> Vec<String> {
    let millis =
        |value: &f64| if *value < 10.0 { format!("{value:.1} ms") } else { format!("{value:.0} ms") };
    let line = |(acks, Percentiles { p50, p99, p999, max, .. }): (_, &_)| {
        let [p50, p99, p999, max] = [p50, p99, p999, max].map(millis);
        format!("acks={acks}: median {p50}, p99 {p99}, p99.9 {p999}, slowest {max}")
    };
    measured.latency_ms.iter().map(line).collect()
}

pub fn length(millis: u64) -> String {
    format!("{:.1} s", millis as f64 / 1e3)
}
