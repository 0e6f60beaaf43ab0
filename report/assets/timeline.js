// Stacks the lanes on one time axis, and keeps them, the cursor and the readout drawn.

import { latencyLane, offsetLane, throughputLane } from "./chart-lanes.js";
import { attachControls } from "./controls.js";
import { clock, html, path, plural, svg } from "./draw.js";
import { unpackPartition, unpackRun } from "./model.js";
import { availabilityLane, nodeLane } from "./node-lanes.js";
import { axisLane, drawMinimap, legendItems, storyLane } from "./time-lanes.js";
import { View } from "./view.js";

const NAMES_WIDTH = 136;
const TICKS_WIDTH = 62;
const NO_PARTITION = { minIsr: [], states: [], logEnds: [], highWatermark: [], truncations: [], stalls: {} };

function byId(id) {
  return document.getElementById(id);
}

export class Timeline {
  /** The moment that the readout describes. */
  cursor;
  #example;
  #lanes = [];
  #events = [];
  #isStale = false;

  constructor(data) {
    this.run = unpackRun(data);
    this.view = new View(this.run.end, () => this.#viewChanged());
    this.#offerPartitions();
    byId("timeline").hidden = false;
    attachControls(this);
    new ResizeObserver(() => this.#viewChanged()).observe(byId("timeline"));
    this.#arrange();
  }

  /** Shows an example's steps and its partition. */
  follow(example) {
    this.#example = example;
    const isListed = this.run.partitions.some((packed) => packed.index === example.partition);
    if (isListed) byId("partition").value = example.partition;
    this.#arrange();
  }

  zoomTo({ from, to }) {
    const margin = Math.max((to - from) * 0.08, 0.4);
    if (Number.isFinite(margin)) this.view.show(Math.max(0, from - margin), to + margin);
    else this.view.show(0, this.view.end);
  }

  point(t, near = 5 * this.view.secondsPerPixel) {
    this.cursor = t;
    const [line, readout] = [byId("cursor"), byId("readout")];
    line.hidden = readout.hidden = t === undefined || !this.view.shows(t);
    if (line.hidden) return [];
    const rows = [["Time", clock(t)], ...this.#lanes.flatMap((lane) => lane.read(t, near))];
    readout.replaceChildren(...rows.flatMap(([name, text]) => [html("dt", {}, name), html("dd", {}, text)]));
    const x = this.view.x(t);
    const fitsRight = x + 16 + readout.offsetWidth < this.view.right + TICKS_WIDTH;
    line.style.left = `${x}px`;
    readout.style.left = `${fitsRight ? x + 16 : Math.max(0, x - 16 - readout.offsetWidth)}px`;
    return rows;
  }

  /** Moves the cursor to the next or the previous event, and says what holds there. */
  stepCursor(direction) {
    const { view, cursor } = this;
    const edge = direction > 0 ? view.from - 1e-9 : view.to + 1e-9;
    const now = cursor !== undefined && view.shows(cursor) ? cursor : edge;
    const t = direction > 0 ? this.#events.find((it) => it > now) : this.#events.findLast((it) => it < now);
    if (t === undefined) return;
    if (!view.shows(t)) view.centre(t);
    const rows = this.point(t, 0);
    byId("spoken").textContent = rows.map((row) => row.join(": ")).join(". ");
  }

  #offerPartitions() {
    const { partitions } = this.run;
    const option = ({ index, elections }) =>
      html("option", { value: index }, `Partition ${index} (${plural(elections, "leader change")})`);
    const select = byId("partition");
    select.append(...partitions.map(option));
    select.value = partitions.toSorted((one, other) => other.elections - one.elections)[0]?.index;
    select.hidden = partitions.length < 2;
    select.addEventListener("change", () => this.#arrange());
  }

  #arrange() {
    const { run } = this;
    const packed = run.partitions.find(({ index }) => String(index) === byId("partition").value);
    const partition = unpackPartition(packed ?? NO_PARTITION, run.end);
    const { steps = [], offset, partition: examplePartition = partition.index } = this.#example ?? {};
    const isExamples = examplePartition === partition.index;
    this.#lanes = [
      axisLane(run),
      ...(isExamples && steps.length > 0 ? [storyLane(steps)] : []),
      ...[...new Set([...run.brokers, ...run.controllers])].map((node) => nodeLane(run, partition, node)),
      offsetLane(partition, isExamples ? offset : undefined),
      availabilityLane(run, partition),
      throughputLane(run),
      latencyLane(run),
    ];
    this.#events = this.#lanes.flatMap((lane) => lane.events ?? []).sort((one, other) => one - other);
    byId("legend").replaceChildren(...legendItems(run, partition));
    const dropped = run.faultsDropped > 0 ? `${plural(run.faultsDropped, "fault")} of this run are not drawn. ` : "";
    const isThinned = dropped !== "" || run.thinned || packed?.thinned;
    byId("thinned").textContent = isThinned
      ? `${dropped}This run is long, so only the times around the examples are shown in full detail.`
      : "";
    this.#viewChanged();
  }

  #viewChanged() {
    const { from, to, length } = this.view;
    byId("range").textContent = `${clock(from, length / 200)} to ${clock(to, length / 200)}`;
    if (this.#isStale) return;
    this.#isStale = true;
    requestAnimationFrame(() => this.draw());
  }

  draw() {
    const { view } = this;
    this.#isStale = false;
    const width = byId("plot").clientWidth;
    view.left = NAMES_WIDTH;
    view.right = Math.max(width - TICKS_WIDTH, NAMES_WIDTH + 40);
    const height = this.#lanes.reduce((sum, lane) => sum + lane.height, 0);
    let top = 0;
    const groups = this.#lanes.map((lane) => {
      const rule = path(`M0 ${lane.height - 0.5}H${width}`, "rule");
      const group = svg("g", { transform: `translate(0 ${top})` }, rule, ...lane.draw(view, height - top));
      top += lane.height;
      return group;
    });
    byId("lanes").setAttribute("height", height);
    byId("lanes").replaceChildren(...groups);
    byId("minimap").replaceChildren(...drawMinimap(this.run, view));
    this.point(this.cursor);
  }
}
