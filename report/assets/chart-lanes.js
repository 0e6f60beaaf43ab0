// The lanes that are charts: log ends against the high watermark, throughput, and latency.

import { clock, grouped, label, milliseconds, path, roundStep, svg } from "./draw.js";
import { indexAt, itemAt } from "./model.js";

const MARGIN = 9;
const REPLICA_STYLES = 5;

/** Those on screen, and one more on each side so that lines reach the edges. */
function visible(items, view) {
  return items.slice(Math.max(0, indexAt(items, view.from)), indexAt(items, view.to) + 2);
}

function extent(values) {
  const finite = values.filter(Number.isFinite);
  return [finite.reduce((a, b) => Math.min(a, b), Infinity), finite.reduce((a, b) => Math.max(a, b), -Infinity)];
}

function scale(low, high, height) {
  return (value) => height - MARGIN - ((value - low) / (high - low || 1)) * (height - 2 * MARGIN);
}

/** A viewport of its own, which cuts lines off at the edges of the plot. */
function clipped(view, height, children) {
  const width = view.right - view.left;
  return svg("svg", { x: view.left, width, height, viewBox: `${view.left} 0 ${width} ${height}` }, ...children);
}

function gridLines(view, values, y, format) {
  return values.flatMap((value) => [
    path(`M${view.left} ${y(value).toFixed(1)}H${view.right}`, "grid"),
    label(format(value), view.right + 6, y(value), "tick"),
  ]);
}

function roundValues(low, high, count) {
  const step = roundStep(Math.max((high - low) / count, 1, Math.abs(high) * 1e-12));
  const first = Math.ceil(low / step);
  const length = Math.max(0, Math.floor(high / step) - first + 1);
  return Array.from({ length }, (_, index) => (first + index) * step + 0);
}

function tickText(value) {
  return Math.abs(value) < 1e8 ? grouped(value) : value.toExponential(2);
}

/** The lane's name, and under it a sample of each line. */
function chartKey(name, series) {
  const entry = ([text, className], index) => [
    path(className.includes("area") ? `M0 ${24 + index * 14}h20v9h-20z` : `M0 ${29 + index * 14}h20`, className),
    label(text, 26, 29 + index * 14, "series"),
  ];
  return [label(name, 0, 13, "name"), ...series.flatMap(entry)];
}

/** A log grows bit by bit but falls at once, and nothing is known of it while probes go unanswered. */
function segment(before, sample, view, y) {
  const [x, level] = [view.x(sample.from).toFixed(1), y(sample.value).toFixed(1)];
  return before && (sample.unanswered || sample.value < before.value) ? `H${x}V${level}` : `L${x} ${level}`;
}

/** A line through the samples, and apart from it the stretches in which probes got no answer. */
function trace(samples, view, y) {
  const moveTo = ({ from, value }) => `M${view.x(from).toFixed(1)} ${y(value).toFixed(1)}`;
  let [answered, unanswered] = ["", ""];
  samples.forEach((sample, index) => {
    const before = samples[index - 1];
    if (before && sample.unanswered) unanswered += moveTo(before) + segment(before, sample, view, y);
    answered += before && !sample.unanswered ? segment(before, sample, view, y) : moveTo(sample);
  });
  return { answered, unanswered };
}

function waterline(samples, view, y, height) {
  if (samples.length === 0) return "";
  const surface = samples.map((sample, index) => segment(samples[index - 1], sample, view, y)).join("");
  return `M${view.x(samples[0].from).toFixed(1)} ${height + 1}${surface}V${height + 1}z`;
}

/** `offset` is the chosen example's, as text, if it is in this partition. */
export function offsetLane(partition, offset) {
  const replicas = [...partition.logEnds].map(([node, samples], index) => ({
    name: `broker ${node}`,
    samples,
    className: `line replica-${index % REPLICA_STYLES}`,
  }));
  const all = [{ name: "high watermark", samples: partition.highWatermark, className: "area water" }, ...replicas];
  const height = Math.max(150, 36 + all.length * 14);
  const key = all.map(({ name, className }) => [name, className]);
  return {
    height,
    draw(view) {
      const [low, high] = extent(all.flatMap(({ samples }) => visible(samples, view).map((it) => it.value)));
      if (low > high) return [...chartKey("Log ends", []), label("No probe was answered.", view.left, 13, "tick")];
      const y = scale(low, high, height);

      const lines = replicas.flatMap(({ samples, className }) => {
        const { answered, unanswered } = trace(visible(samples, view), view, y);
        return [path(unanswered, `${className} unanswered`), path(answered, className)];
      });
      const water = path(waterline(visible(partition.highWatermark, view), view, y, height), "area water");
      // A log holds the offset once its end is above this line.
      const level = y(Number(offset) + 0.5);
      const chosen = () => [
        path(`M${view.left} ${level}H${view.right}`, "chosen"),
        label(`offset ${offset}`, view.right - 4, level < 20 ? level + 9 : level - 8, "chosen"),
      ];
      return [
        ...chartKey("Log ends", key),
        ...gridLines(view, roundValues(low, high, 5), y, tickText),
        clipped(view, height, [water, ...lines, ...(level >= 0 && level <= height ? chosen() : [])]),
      ];
    },
    read(t) {
      const describe = ({ name, samples }) => {
        const last = itemAt(samples, t);
        const age = last && t - last.from > 0.5 ? ` (at ${clock(last.from, 0.01)})` : "";
        return last ? [`${name}: ${grouped(last.exact)}${age}`] : [];
      };
      const known = all.flatMap(describe);
      return known.length > 0 ? [["Log ends", known.join("\n")]] : [];
    },
  };
}

/** Buckets as steps. Where there is none, or it has no value, the line breaks or an area drops to `floor`. */
function stairs(buckets, view, yOf, floor) {
  let [commands, reached] = ["", undefined];
  const close = () => (floor === undefined || commands === "" ? "" : `V${floor}z`);
  for (const bucket of buckets) {
    const y = yOf(bucket);
    if (Number.isNaN(y)) continue;
    if (bucket.from !== reached) commands += `${close()}M${view.x(bucket.from).toFixed(1)} ${floor ?? y.toFixed(1)}`;
    commands += `V${y.toFixed(1)}H${view.x(bucket.to).toFixed(1)}`;
    reached = bucket.to;
  }
  return commands + close();
}

function bucketAt(run, t) {
  const bucket = itemAt(run.traffic, t);
  return bucket && t < bucket.to ? bucket : undefined;
}

export function throughputLane(run) {
  const height = 70;
  const series = [
    ["acknowledged", "area acknowledged"],
    ["sent", "line sent"],
    ["errors", "line errors"],
  ];
  return {
    height,
    draw(view) {
      const buckets = visible(run.traffic, view);
      const high = Math.max(1, extent(buckets.flatMap((bucket) => series.map(([name]) => bucket[name])))[1]);
      const y = scale(0, high, height);
      const draw = ([name, className]) => {
        const yOf = (bucket) => (name === "errors" && bucket.errors === 0 ? Number.NaN : y(bucket[name]));
        return path(stairs(buckets, view, yOf, className.includes("area") ? y(0) : undefined), className);
      };
      return [
        ...chartKey("Records a second", series),
        ...gridLines(view, roundValues(0, high, 3), y, tickText),
        clipped(view, height, series.map(draw)),
      ];
    },
    read(t) {
      const bucket = bucketAt(run, t);
      return bucket ? [["Records/s", series.map(([name]) => `${grouped(bucket[name])} ${name}`).join(", ")]] : [];
    },
  };
}

export function latencyLane(run) {
  const height = 64;
  const series = [
    ["slowest", "area slowest"],
    ["median", "line median"],
  ];
  const decades = (latency) => Math.log10(Math.max(latency, 0.01));
  return {
    height,
    draw(view) {
      const buckets = visible(run.traffic, view);
      const [least, most] = extent(buckets.flatMap((bucket) => [decades(bucket.median), decades(bucket.slowest)]));
      const key = chartKey("Ack latency", series);
      if (least > most) return key;
      const [low, high] = [Math.floor(least), Math.floor(most) + 1];
      const y = scale(low, high, height);
      const draw = ([name, className]) => {
        const floor = className.includes("area") ? y(low) : undefined;
        return path(
          stairs(buckets, view, (bucket) => y(decades(bucket[name])), floor),
          className,
        );
      };
      const ticks = gridLines(view, roundValues(low, high, 3), y, (decade) => milliseconds(10 ** decade));
      return [...key, ...ticks, clipped(view, height, series.map(draw))];
    },
    read(t) {
      const { median, slowest } = bucketAt(run, t) ?? {};
      if (median === undefined) return [];
      return [["Latency", `median about ${milliseconds(median)}, slowest ${milliseconds(slowest)}`]];
    },
  };
}
