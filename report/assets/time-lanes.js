// What frames the lanes: the time axis, the chosen example's steps, the map of the whole run, and the legend.

import { bars, clock, html, label, path, roundStep, svg } from "./draw.js";
import { byLook, drawMarks, MARKS, markText, ROLES } from "./node-lanes.js";
import { View } from "./view.js";

const STEP_SPACING = 19;

export function axisLane(run) {
  const marks = run.marks.filter((mark) => !run.brokers.includes(mark.node) && !run.controllers.includes(mark.node));
  return {
    height: 30,
    events: marks.map((mark) => mark.from),
    draw(view, below) {
      const step = roundStep(view.secondsPerPixel * 80);
      const ticks = [];
      for (let index = Math.ceil(view.from / step); index * step <= view.to; index++) {
        const x = view.x(index * step);
        ticks.push(path(`M${x.toFixed(1)} 17V${below}`, "grid"), label(clock(index * step, step), x, 8, "tick time"));
      }
      return [...ticks, ...drawMarks(view, marks, 22)];
    },
    read: (t, near) =>
      marks
        .filter((mark) => Math.abs(mark.from - t) <= near)
        .slice(0, 3)
        .map((mark) => ["Run", markText(mark)]),
  };
}

/** Where each step's number goes: as near its moment as the others allow. */
function spread(positions, view) {
  const placed = [];
  for (const x of positions) placed.push(Math.max(x, (placed.at(-1) ?? -Infinity) + STEP_SPACING));
  let limit = view.right;
  for (let index = placed.length - 1; index >= 0; index--) {
    placed[index] = Math.min(placed[index], limit);
    limit = placed[index] - STEP_SPACING;
  }
  return placed;
}

export function storyLane(steps) {
  return {
    height: 30,
    events: steps.map((step) => step.t),
    draw(view, below) {
      const shown = steps.filter((step) => view.shows(step.t));
      const moments = shown.map((step) => view.x(step.t));
      const places = spread(moments, view);
      const pins = shown.map(({ number, role }, index) =>
        svg(
          "g",
          { class: `pin ${role}` },
          path(`M${places[index]} 19L${moments[index]} 29V${role === "cause" ? below : 31}`, "stem"),
          svg("circle", { cx: places[index], cy: 12, r: 8.5 }),
          label(number, places[index], 12),
        ),
      );
      return [label("Story", 0, 13, "name"), ...pins];
    },
    read: (t, near) =>
      steps.filter((step) => Math.abs(step.t - t) <= near).map((step) => [`Step ${step.number}`, step.text]),
  };
}

/** The whole run's faults, with a frame around what is on screen. */
export function drawMinimap(run, view) {
  const whole = Object.assign(new View(run.end), { left: view.left, right: view.right });
  const x = whole.x(view.from);
  return [
    label("Whole run", 0, 9, "series"),
    bars(whole, [{ from: 0, to: whole.end }], 2, 14, "track"),
    ...byLook(run.faults).map(({ look, faults }) => bars(whole, faults, 5, 8, `fault ${look}`)),
    svg("rect", { x, y: 1, width: Math.max(whole.x(view.to) - x, 2), height: 16, rx: 2, class: "frame" }),
  ];
}

/** Only what this run has. */
export function legendItems(run, partition) {
  const swatch = Object.assign(new View(1), { left: 1, right: 21 });
  const item = (drawing, text) => html("li", {}, svg("svg", { "aria-hidden": true }, drawing), text);
  const bar = (className, text, top = 1) =>
    item(bars(swatch, [{ from: 0, to: 1 }], top, 14 - 2 * top, className), text);
  const kinds = new Set([...run.marks, ...partition.truncations].map((it) => it.kind));
  const hasEligible = partition.states.some((state) => state.elr.length > 0);
  const roles = Object.entries(ROLES).filter(([role]) => role !== "eligible" || hasEligible);
  const marks = Object.entries(MARKS).filter(([kind]) => kinds.has(kind));
  return [
    ...byLook(run.faults).map(({ look }) => bar(`fault ${look}`, look === "no-effect" ? "fault with no effect" : look)),
    ...roles.map(([role, text]) => bar(`role ${role}`, text)),
    ...(partition.states.some((state) => state.blurred) ? [bar("role blurred", "too many changes to show")] : []),
    ...(run.fences.length > 0 ? [bar("fenced", "fenced", 5)] : []),
    ...marks.map(([kind, [symbol, text]]) => item(label(symbol, 14, 7, `mark ${kind}`), text)),
    item(path("M1 7h20", "line unanswered"), "no answer to probes"),
  ];
}
