// The lanes of spans: one for each node, and one for what was unavailable.
//
// A lane has a `height`, `draw(view)` for its elements from y = 0 down, `read(t, near)` for the readout's rows, and
// the `events` that the keyboard steps through.

import { bars, label, svg } from "./draw.js";
import { covering, inOrder, united } from "./model.js";

const ROW = 16;
const MAX_FAULT_ROWS = 3;
/** These are drawn last, on top of the other faults. */
const GRAVEST = [
  "partition",
  "pause",
  "stop",
  "upgrade",
  "fail-log-dir",
  "disk-full",
  "kill",
  "power-loss",
  "disk-loss",
];
export const ROLES = { leader: "leader", "in-sync": "in the ISR", eligible: "eligible (ELR)", out: "out of the ISR" };
export const MARKS = {
  registered: ["▲", "registered"],
  truncated: ["▼", "truncated its log"],
  joined: ["►", "joined the cluster"],
  left: ["■", "left the cluster"],
  active: ["◆", "active controller"],
  recovered: ["●", "cluster recovered"],
  crashed: ["◇", "a client crashed"],
  trouble: ["✕", "exit or error"],
};

/** A fault is drawn as its kind only if it took effect. */
export function byLook(faults) {
  const lookOf = (fault) => (fault.tookEffect ? fault.kind : "no-effect");
  const looks = new Set(["no-effect", ...faults.map(lookOf).filter((look) => !GRAVEST.includes(look)), ...GRAVEST]);
  const groups = [...looks].map((look) => ({ look, faults: faults.filter((fault) => lookOf(fault) === look) }));
  return groups.filter((group) => group.faults.length > 0);
}

function roleIn(state, node) {
  if (state.blurred) return "blurred";
  if (state.leader === node) return "leader";
  if (state.isr.includes(node)) return "in-sync";
  return state.elr.includes(node) ? "eligible" : "out";
}

function roleSpans(partition, node) {
  const spans = [];
  for (const state of partition.states.filter(({ replicas }) => replicas.includes(node))) {
    const role = roleIn(state, node);
    const names = role === "leader" ? [`leader, epoch ${state.epoch}`, "leader", "L"] : [ROLES[role] ?? "no data"];
    const last = spans.at(-1);
    if (last?.names[0] === names[0] && last.to === state.from) last.to = state.to;
    else spans.push({ from: state.from, to: state.to, role, names });
  }
  return spans;
}

/** Faults that overlap on one node go on rows of their own. */
function faultRows(faults) {
  const rows = [[]];
  for (const fault of faults) {
    const isFree = (row) => row.length === 0 || row.at(-1).to <= fault.from;
    if (!rows.some(isFree) && rows.length < MAX_FAULT_ROWS) rows.push([]);
    const names = [fault.what, ...(fault.tookEffect ? [fault.what.split(",")[0], fault.kind] : ["no effect"])];
    (rows.find(isFree) ?? rows.at(-1)).push({ ...fault, names });
  }
  return rows;
}

export function markText(mark) {
  return mark.text ?? MARKS[mark.kind][1];
}

export function drawMarks(view, marks, y) {
  const lastOfKind = {};
  const hasRoom = ({ from, kind }) => {
    if (!view.shows(from) || view.x(from) - lastOfKind[kind] < 9) return false;
    lastOfKind[kind] = view.x(from);
    return true;
  };
  // Routine marks that would make a solid row say nothing until the reader zooms in.
  const isCrowded = marks.filter((mark) => view.shows(mark.from)).length > (view.right - view.left) / 25;
  const shown = marks.filter((mark) => (!isCrowded || mark.kind === "trouble") && hasRoom(mark));
  return shown.map((mark) => label(MARKS[mark.kind][0], view.x(mark.from), y, `mark ${mark.kind}`));
}

function describeFault({ what, role }) {
  return role === "" ? what : `${what} (aimed at ${role})`;
}

export function nodeLane(run, partition, node) {
  const isBroker = run.brokers.includes(node);
  const name = `${isBroker ? "Broker" : "Controller"} ${node}`;
  const own = (items) => items.filter((item) => item.node === node);
  const [faults, fences] = [own(run.faults), own(run.fences)];
  const marks = inOrder(own([...run.marks, ...partition.truncations]));
  const roles = roleSpans(partition, node);
  const rows = faultRows(faults);
  const roleTop = 4 + rows.length * (ROW + 1);
  const height = roleTop + (isBroker ? ROW + 8 : 3);
  const drawRow = (view, row, index) =>
    byLook(row).map(({ look, faults }) => bars(view, faults, 4 + index * (ROW + 1), ROW, `fault ${look}`));
  const drawRole = (view, role) => {
    const inRole = roles.filter((span) => span.role === role);
    return bars(view, inRole, roleTop, ROW - 1, `role ${role}`);
  };
  return {
    height,
    events: [...faults, ...fences, ...roles, ...marks].flatMap(({ from, to }) => [from, to ?? from]),
    draw: (view) => [
      label(name, 0, height / 2, "name"),
      ...rows.flatMap((row, index) => drawRow(view, row, index)),
      ...[...Object.keys(ROLES), "blurred"].map((role) => drawRole(view, role)),
      bars(view, fences, roleTop + ROW, 4, "fenced"),
      svg("g", {}, ...drawMarks(view, marks, roleTop - ROW / 2 - 1)),
    ],
    read(t, near) {
      const facts = [
        covering(roles, t).at(-1)?.names[0],
        ...covering(fences, t).map(() => "fenced"),
        ...covering(faults, t).map(describeFault),
        ...marks
          .filter((mark) => Math.abs(mark.from - t) <= near)
          .slice(0, 3)
          .map(markText),
      ].filter(Boolean);
      return facts.length > 0 ? [[name, facts.join("; ")]] : [];
    },
  };
}

export function availabilityLane(run, partition) {
  const when = (holds) => united(partition.states.filter((state) => !state.blurred && holds(state)));
  const rows = [
    { name: "No leader", spans: when((state) => state.leader === null) },
    { name: "ISR below min", spans: partition.belowMinIsr },
    ...partition.stalls.map(({ acks, spans }) => ({ name: `acks=${acks} stalled`, spans })),
    ...(run.partitions.length > 1 ? [{ name: "Any partition stalled", spans: run.anyStall }] : []),
  ];
  const named = (span) => ({ ...span, names: [`${(span.to - span.from).toFixed(2)} s`] });
  return {
    height: rows.length * 15 + 8,
    events: rows.flatMap((row) => row.spans.flatMap(({ from, to }) => [from, to])),
    draw: (view) =>
      rows.flatMap(({ name, spans }, index) => [
        label(name, 0, 11.5 + index * 15, "series"),
        bars(view, spans.map(named), 5 + index * 15, 13, "unavailable"),
      ]),
    read(t) {
      const now = rows.filter((row) => covering(row.spans, t).length > 0).map((row) => row.name);
      return now.length > 0 ? [["Unavailable", now.join("; ")]] : [];
    },
  };
}
