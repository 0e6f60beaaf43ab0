// Turns keys, buttons, the pointer and the wheel into changes of the timeline's view and cursor.

const LEAST_DRAG_PIXELS = 5;

function press(timeline, key) {
  const { view } = timeline;
  const around = timeline.cursor !== undefined && view.shows(timeline.cursor) ? timeline.cursor : undefined;
  const actions = {
    "+": () => view.zoom(2, around),
    "=": () => view.zoom(2, around),
    "-": () => view.zoom(0.5, around),
    ArrowLeft: () => view.pan(-view.length / 4),
    ArrowRight: () => view.pan(view.length / 4),
    Home: () => view.centre(0),
    End: () => view.centre(view.end),
    0: () => view.show(0, view.end),
    n: () => timeline.stepCursor(1),
    p: () => timeline.stepCursor(-1),
    Escape: () => timeline.point(undefined),
  };
  actions[key]?.();
  return key in actions;
}

function xIn(element, event) {
  return event.clientX - element.getBoundingClientRect().left;
}

function followDrags(timeline, plot) {
  const { view } = timeline;
  const selection = document.getElementById("selection");
  let drag;
  const stop = () => {
    drag = undefined;
    selection.hidden = true;
  };
  plot.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    drag = { x: xIn(plot, event), pans: event.shiftKey };
    plot.setPointerCapture(event.pointerId);
  });
  plot.addEventListener("pointermove", (event) => {
    const x = xIn(plot, event);
    if (drag?.pans) {
      view.pan((drag.x - x) * view.secondsPerPixel);
      drag.x = x;
    } else if (drag) {
      const [start, end] = [drag.x, x].map((edge) => view.x(view.timeAt(edge)));
      Object.assign(selection.style, { left: `${Math.min(start, end)}px`, width: `${Math.abs(end - start)}px` });
      selection.hidden = false;
    }
    timeline.point(drag || x < view.left || x > view.right ? undefined : view.timeAt(x));
  });
  plot.addEventListener("pointerup", (event) => {
    const x = xIn(plot, event);
    if (drag && !drag.pans) {
      const [from, to] = [Math.min(x, drag.x), Math.max(x, drag.x)].map((edge) => view.timeAt(edge));
      if (to - from >= LEAST_DRAG_PIXELS * view.secondsPerPixel) view.show(from, to);
    }
    stop();
  });
  plot.addEventListener("pointercancel", stop);
  plot.addEventListener("pointerleave", () => timeline.point(undefined));
}

/** A plain turn of the wheel is left to scroll the page. A pinch arrives as Ctrl and the wheel. */
function turnWheel(view, plot, event) {
  if (event.ctrlKey || event.metaKey) {
    view.zoom(2 ** -Math.max(-0.5, Math.min(0.5, event.deltaY / 60)), view.timeAt(xIn(plot, event)));
  } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
    view.pan(event.deltaX * view.secondsPerPixel);
  } else {
    return;
  }
  event.preventDefault();
}

export function attachControls(timeline) {
  const { view } = timeline;
  const [plot, minimap] = ["plot", "minimap"].map((id) => document.getElementById(id));
  followDrags(timeline, plot);
  plot.addEventListener("wheel", (event) => turnWheel(view, plot, event), { passive: false });
  plot.addEventListener("dblclick", () => press(timeline, "0"));
  plot.addEventListener("blur", () => timeline.point(undefined));
  plot.addEventListener("keydown", (event) => {
    if (!(event.ctrlKey || event.metaKey || event.altKey) && press(timeline, event.key)) event.preventDefault();
  });
  for (const button of document.querySelectorAll("#timeline [data-key]")) {
    button.addEventListener("click", () => press(timeline, button.dataset.key));
  }
  const moveFrame = (event) => {
    if (event.buttons === 1) view.centre(((xIn(minimap, event) - view.left) / (view.right - view.left)) * view.end);
  };
  minimap.addEventListener("pointerdown", moveFrame);
  minimap.addEventListener("pointermove", moveFrame);
}
