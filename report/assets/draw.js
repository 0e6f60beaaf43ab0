// Making elements, and writing numbers. Text goes in only as text nodes, so a history cannot inject markup.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
/** A little over the average width of a character in a label. */
export const CHARACTER_WIDTH = 6.4;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS(SVG_NAMESPACE, tag), attributes, children);
}

export function label(text, x, y, className = "") {
  return svg("text", { x, y, class: className }, text);
}

export function path(commands, className) {
  return svg("path", { d: commands, class: className });
}

/**
 * Spans of time as one path, so that thousands cost no more than a few. Each span may offer `names`, longest first,
 * and gets the first that fits.
 */
export function bars(view, spans, top, height, className) {
  const group = svg("g", { class: className });
  const names = [];
  let commands = "";
  let covered = -Infinity;
  for (const span of spans) {
    if (span.to < view.from || span.from > view.to) continue;
    const left = view.clampedX(span.from);
    const width = Math.max(view.clampedX(span.to) - left, 1.5);
    if (left + width < covered + 0.5) continue;
    covered = left + width;
    commands += `M${left.toFixed(1)} ${top}h${width.toFixed(1)}v${height}h${-width.toFixed(1)}z`;
    const name = span.names?.find((text) => text.length * CHARACTER_WIDTH + 8 < width);
    if (name) names.push(label(name, left + 5, top + height / 2));
  }
  group.append(path(commands, "bar"), path(commands, "texture"), ...names);
  return group;
}

/** The step of 1, 2 or 5 times a power of ten that is no smaller than `least`. */
export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => step >= least) ?? 10 * power;
}

/** Offsets beyond 2^53 arrive as strings, and stay exact. */
export function grouped(number) {
  return (typeof number === "string" ? BigInt(number) : Math.round(number)).toLocaleString("en-US");
}

export function plural(count, noun) {
  return `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** Seconds since the run began, as the findings give them, with enough digits to tell `step` apart. */
export function clock(seconds, step = 0.001) {
  return `${seconds.toFixed(Math.min(4, Math.max(0, Math.ceil(-Math.log10(step) - 1e-9))))}s`;
}

export function milliseconds(value) {
  return value >= 1000 ? `${Number((value / 1000).toPrecision(3))} s` : `${Number(value.toPrecision(2))} ms`;
}
