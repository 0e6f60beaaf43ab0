//! Draws a cycle twice: as a ring that shows its shape, and as a list that explains each edge.

use std::f64::consts::TAU;

use highwater_checker::{CycleStep, Edge};
use maud::{Markup, html};

/// More operations than this do not fit on the ring. The list takes any number.
const MAX_ON_RING: usize = 12;
const RING_RADIUS: f64 = 105.0;
const NODE_RADIUS: f64 = 17.0;

pub fn html(cycle: &[CycleStep]) -> Markup {
    let Some(first) = cycle.first() else { return Markup::default() };
    html! {
        div.cycle {
            figure {
                @if cycle.len() <= MAX_ON_RING { (ring(cycle)) }
                figcaption {
                    "Each operation must come before the next, and the last before the first, which is impossible."
                }
            }
            ol.chain { @for (nth, step) in (1..).zip(cycle) { li {
                div.operation { b { (step.operation) } span { (step.summary) } }
                div.edge.(step.edge) {
                    b { (meaning(step.edge)) @if nth == cycle.len() { ", back to " (first.operation) } }
                    span { (step.because) }
                }
            } } }
        }
    }
}

fn meaning(edge: Edge) -> &'static str {
    match edge {
        Edge::WriteWrite => "ww (write, then write)",
        Edge::WriteRead => "wr (write, then read)",
        Edge::RealTime => "realtime (ended before the next began)",
        other => other.name(),
    }
}

/// Its x and y, at an angle measured clockwise from the top.
fn point(angle: f64, radius: f64) -> [String; 2] {
    [radius * angle.sin(), -radius * angle.cos()].map(|coordinate| format!("{coordinate:.1}"))
}

fn ring(cycle: &[CycleStep]) -> Markup {
    let turn = TAU / cycle.len() as f64;
    let clearance = (NODE_RADIUS + 4.0) / RING_RADIUS;
    let node_and_arrow = |index: usize, edge: Edge| {
        let angle = turn * index as f64;
        let tip = angle + turn - clearance;
        let [x, y] = point(angle, RING_RADIUS);
        let [label_x, label_y] = point(angle + turn / 2.0, RING_RADIUS + 32.0);
        let [from, to] = [angle + clearance, tip - 0.06].map(|end| point(end, RING_RADIUS).join(" "));
        let is_long = u8::from(cycle.len() == 1);
        let to_tip = format!("rotate({:.1}) translate(0 -{RING_RADIUS})", tip.to_degrees());
        html! {
            g.(edge) {
                path.arc d=(format!("M{from}A{RING_RADIUS} {RING_RADIUS} 0 {is_long} 1 {to}")) {}
                path d="M0 0l-11 -5v11z" transform=(to_tip) {}
                text x=(label_x) y=(label_y) { (edge) }
            }
            circle cx=(x) cy=(y) r=(NODE_RADIUS) {}
            text x=(x) y=(y) { (index + 1) }
        }
    };
    html! {
        svg.ring viewBox="-175 -150 350 300" role="img" aria-label={ "A ring of " (cycle.len()) " operations" } {
            @for (index, step) in cycle.iter().enumerate() { (node_and_arrow(index, step.edge)) }
        }
    }
}
