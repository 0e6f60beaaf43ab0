//! Draws a cycle twice: as a ring that shows its shape, and as a chain that holds its words.

use std::f64::consts::TAU;

use highwater_checker::{CycleStep, Edge};

use super::page::Text;

/// More operations than this do not fit on the ring. The chain takes any number.
const MAX_ON_RING: usize = 12;
const RING_RADIUS: f64 = 105.0;
const NODE_RADIUS: f64 = 17.0;

pub fn html(cycle: &[CycleStep]) -> String {
    let Some(first) = cycle.first() else { return String::new() };
    let link = |(index, step): (usize, &CycleStep)| {
        let back =
            if index + 1 == cycle.len() { format!(", back to {}", first.operation) } else { String::new() };
        format!(
            "<li><div class=\"operation\"><b>{}</b><span>{}</span></div>\
             <div class=\"edge {}\"><b>{}{}</b><span>{}</span></div></li>\n",
            Text(&step.operation),
            Text(&step.summary),
            step.edge,
            meaning(step.edge),
            Text(back),
            Text(&step.because),
        )
    };
    format!(
        "<div class=\"cycle\"><figure>{}<figcaption>Each operation must come before the next, and the last \
         before the first. No order allows that.</figcaption></figure><ol class=\"chain\">\n{}</ol></div>\n",
        ring(cycle),
        cycle.iter().enumerate().map(link).collect::<String>()
    )
}

fn meaning(edge: Edge) -> &'static str {
    match edge {
        Edge::WriteWrite => "ww (write, then write)",
        Edge::WriteRead => "wr (write, then read)",
        Edge::RealTime => "realtime (ended before it began)",
        other => other.name(),
    }
}

/// Clockwise from the top.
fn point(angle: f64, radius: f64) -> (f64, f64) {
    (radius * angle.sin(), -radius * angle.cos())
}

fn ring(cycle: &[CycleStep]) -> String {
    if cycle.len() > MAX_ON_RING {
        return String::new();
    }
    let turn = TAU / cycle.len() as f64;
    let clearance = (NODE_RADIUS + 4.0) / RING_RADIUS;
    let part = |(index, step): (usize, &CycleStep)| {
        let angle = turn * index as f64;
        let tip = angle + turn - clearance;
        let (x, y) = point(angle, RING_RADIUS);
        let (from_x, from_y) = point(angle + clearance, RING_RADIUS);
        let (to_x, to_y) = point(tip - 0.06, RING_RADIUS);
        let (label_x, label_y) = point(angle + turn / 2.0, RING_RADIUS + 32.0);
        let (edge, number, is_long) = (step.edge, index + 1, u8::from(cycle.len() == 1));
        format!(
            "<g class=\"{edge}\"><path class=\"arc\" d=\"M{from_x:.1} {from_y:.1}A{RING_RADIUS} {RING_RADIUS} 0 \
             {is_long} 1 {to_x:.1} {to_y:.1}\"/><path d=\"M0 0l-11 -5v11z\" transform=\"rotate({:.1}) translate(0 \
             -{RING_RADIUS})\"/><text x=\"{label_x:.1}\" y=\"{label_y:.1}\">{edge}</text></g>\
             <circle cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"{NODE_RADIUS}\"/><text x=\"{x:.1}\" y=\"{y:.1}\">{number}</text>",
            tip.to_degrees()
        )
    };
    format!(
        "<svg class=\"ring\" viewBox=\"-175 -150 350 300\" role=\"img\" aria-label=\"A ring of {} operations\">{}</svg>",
        cycle.len(),
        cycle.iter().enumerate().map(part).collect::<String>()
    )
}
