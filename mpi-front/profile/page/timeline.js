// The timeline: a row for each rank, to zoom and pan.

import { activities, sample } from "./activity.js";
import { figures, PARTS } from "./data.js";
import { label, percent, seconds } from "./format.js";
import { byId, colour, fill, prepare, rgb, ticks, tooltip } from "./widgets.js";

const timeline = byId("timeline", HTMLCanvasElement);
const MARGIN = { left: 64, top: 20 };
const PLOT_HEIGHT = Math.min(figures.size * 28, 512);
const SHORTEST_VIEW = 1e-6;
/** A row that is this many pixels high stacks its shares. A lower one blends their colours. */
const STACKED_HEIGHT = 8;

const wholeJob = () => ({
  time: { start: 0, end: Math.max(figures.duration, SHORTEST_VIEW) },
  rows: { start: 0, end: figures.size },
});
let view = wholeJob();
let markedSite = -1;
let isDue = false;

const plotWidth = () => Math.max(timeline.clientWidth - MARGIN.left, 1);
/** @param {{start: number, end: number}} span */
const lengthOf = (span) => span.end - span.start;
/** @param {number} x */
const timeAt = (x) => view.time.start + ((x - MARGIN.left) / plotWidth()) * lengthOf(view.time);
/** @param {number} y */
const rowAt = (y) => view.rows.start + ((y - MARGIN.top) / PLOT_HEIGHT) * lengthOf(view.rows);
/** @param {number} time */
const xOf = (time) => MARGIN.left + ((time - view.time.start) / lengthOf(view.time)) * plotWidth();
/** @param {number} row */
const yOf = (row) => MARGIN.top + ((row - view.rows.start) / lengthOf(view.rows)) * PLOT_HEIGHT;

/**
 * Paints some ranks as one band of the image.
 * @param {ImageData} image
 * @param {ReturnType<typeof sample>} shares
 * @param {number} top
 * @param {number} height
 * @param {number[][]} colours Of no rank, computing, waiting, transfer and the marked site.
 */
function paintBand(image, { running, inMpi, waiting, chosen }, top, height, colours) {
  const isStacked = height >= STACKED_HEIGHT;
  const painted = isStacked ? height - Math.ceil(height / 12) : height;
  const edges = new Float32Array(colours.length + 1);
  for (let x = 0; x < image.width; x++) {
    // From the bottom: transfer, waiting, computing. A marked site replaces the first two.
    const busy = Math.min(inMpi[x], 1);
    const marked = Math.min(chosen[x], busy);
    edges[1] = 1 - Math.max(running[x], busy);
    edges[2] = 1 - busy;
    edges[3] = markedSite < 0 ? edges[2] + Math.min(waiting[x], busy) : edges[2];
    edges[4] = 1 - marked;
    edges[5] = 1;
    for (let y = Math.max(top, 0); y < Math.min(top + painted, image.height); y++) {
      const from = isStacked ? (y - top) / painted : 0;
      const to = isStacked ? (y - top + 1) / painted : 1;
      let [red, green, blue] = [0, 0, 0];
      for (let part = 0; part < colours.length; part++) {
        const cover = (Math.min(edges[part + 1], to) - Math.max(edges[part], from)) / (to - from);
        if (cover <= 0) continue;
        red += cover * colours[part][0];
        green += cover * colours[part][1];
        blue += cover * colours[part][2];
      }
      const pixel = 4 * (y * image.width + x);
      image.data[pixel] = red;
      image.data[pixel + 1] = green;
      image.data[pixel + 2] = blue;
      image.data[pixel + 3] = 255;
    }
  }
}

/** @param {CanvasRenderingContext2D} pen */
function paintRows(pen) {
  const [width, height] = [plotWidth(), PLOT_HEIGHT].map((it) => Math.round(it * devicePixelRatio));
  const image = pen.createImageData(width, height);
  const colours = ["paper", ...PARTS, "chosen"].map(rgb);
  if (markedSite >= 0) colours[3] = rgb("line");
  /** @param {number} rank */
  const edge = (rank) => Math.round((yOf(rank) - MARGIN.top) * devicePixelRatio);
  const last = Math.min(Math.ceil(view.rows.end), figures.size);
  for (let first = Math.floor(view.rows.start), end = first + 1; first < last; end++) {
    if (edge(end) === edge(first) && end < last) continue;
    paintBand(
      image,
      sample(first, end, view.time, width, markedSite),
      edge(first),
      edge(end) - edge(first),
      colours,
    );
    first = end;
  }
  pen.putImageData(
    image,
    Math.round(MARGIN.left * devicePixelRatio),
    Math.round(MARGIN.top * devicePixelRatio),
  );
}

/**
 * Names the calls that are wide enough.
 * @param {CanvasRenderingContext2D} pen
 */
function nameCalls(pen) {
  if (PLOT_HEIGHT / lengthOf(view.rows) < 15) return;
  pen.textAlign = "left";
  pen.fillStyle = colour(markedSite < 0 ? "paper" : "ink");
  for (let rank = Math.ceil(view.rows.start); rank + 1 <= view.rows.end; rank++) {
    for (const call of activities.get(rank)?.calls ?? []) {
      const left = Math.max(xOf(call.start), MARGIN.left) + 4;
      const room = xOf(Math.min(call.end, view.time.end)) - left;
      const site = figures.sites[call.site];
      if (room < 40 || !site || call.site === markedSite) continue;
      const name = [label(site), site.call].find((text) => pen.measureText(text).width < room);
      if (name) pen.fillText(name, left, yOf(rank + 0.47));
    }
  }
}

export function drawTimeline() {
  isDue = false;
  const pen = prepare(timeline, MARGIN.top + PLOT_HEIGHT + 6);
  const precision = Math.min(Math.ceil(Math.log10(view.time.end / lengthOf(view.time))) + 3, 15);
  for (const time of ticks(view.time.start, view.time.end, plotWidth() / 110)) {
    pen.fillRect(Math.round(xOf(time)), 4, 1, MARGIN.top - 4);
    const [text, left] = [seconds(time, precision), xOf(time) + 4];
    if (left + pen.measureText(text).width < timeline.clientWidth) pen.fillText(text, left, 9);
  }
  pen.textAlign = "right";
  for (const rank of ticks(view.rows.start - 0.5, view.rows.end - 0.5, PLOT_HEIGHT / 16, 1)) {
    pen.fillText(`rank ${rank}`, MARGIN.left - 6, yOf(rank + 0.5));
  }
  paintRows(pen);
  nameCalls(pen);
  const times = `${seconds(view.time.start, precision)} to ${seconds(view.time.end, precision)}`;
  const rows = `ranks ${Math.floor(view.rows.start)} to ${Math.ceil(view.rows.end) - 1}`;
  const marked = markedSite < 0 ? "" : ` Purple marks ${label(figures.sites[markedSite])}.`;
  fill("view", `Showing ${times}, ${rows}.${marked}`);
}

function redraw() {
  if (!isDue) requestAnimationFrame(drawTimeline);
  isDue = true;
}

/**
 * Scales an axis about `centre` and then shifts it, within the job.
 * @param {"time" | "rows"} axis
 * @param {number} factor
 * @param {number} centre
 * @param {number} shift
 */
function move(axis, factor, centre = view[axis].start + lengthOf(view[axis]) / 2, shift = 0) {
  const [span, limit] = [view[axis], wholeJob()[axis].end];
  const least = axis === "time" ? SHORTEST_VIEW : Math.min(limit, PLOT_HEIGHT / 28);
  const length = Math.min(Math.max(lengthOf(span) * factor, least), limit);
  const start = centre - ((centre - span.start) * length) / lengthOf(span) + shift;
  span.start = Math.min(Math.max(start, 0), limit - length);
  span.end = Math.min(span.start + length, limit);
  redraw();
}

/**
 * Pans by parts of what is in view.
 * @param {number} right
 * @param {number} down
 */
function pan(right, down) {
  move("time", 1, 0, right * lengthOf(view.time));
  move("rows", 1, 0, down * lengthOf(view.rows));
}

/**
 * Marks a site's calls. With -1, it marks none.
 * @param {number} site
 */
export function markSite(site) {
  markedSite = site;
  redraw();
}

/**
 * Zooms to a site's call with the longest wait, and to the rank that was late.
 * @param {number} site
 */
export function showWorstCall(site) {
  const calls = [...activities.values()].flatMap(({ rank, calls }) =>
    calls.filter((call) => call.site === site).map((call) => ({ ...call, rank })),
  );
  const [worst] = calls.sort(
    (one, other) => other.waiting - one.waiting || lengthOf(other) - lengthOf(one),
  );
  if (!worst) return;
  const row = worst.late < figures.size ? worst.late : worst.rank;
  view = {
    time: { start: worst.start, end: Math.max(worst.end, worst.start + SHORTEST_VIEW) },
    rows: { start: row, end: row + 1 },
  };
  move("time", 3);
  move("rows", 1);
  timeline.scrollIntoView({ block: "nearest" });
}

/**
 * @param {number} x
 * @param {number} y
 */
function describePoint(x, y) {
  const [time, activity] = [timeAt(x), activities.get(Math.floor(rowAt(y)))];
  if (!activity || x < MARGIN.left || y < MARGIN.top) return undefined;
  const span = { start: Math.max(timeAt(x - 1), 0), end: timeAt(x + 1) };
  const place = `Rank ${activity.rank} on ${activity.host}, at ${seconds(time, 5)}`;
  const near = activity.calls.filter((call) => call.start <= span.end && call.end >= span.start);
  const [call] = near.sort((one, other) => lengthOf(other) - lengthOf(one));
  if (call) {
    const whom = call.late < figures.size ? ` for rank ${call.late}` : "";
    const waiting = call.waiting > 0 ? `, of which ${seconds(call.waiting)} waiting${whom}` : "";
    return `${place}\n${label(figures.sites[call.site])}\n${seconds(lengthOf(call))}${waiting}`;
  }
  const [share] = sample(activity.rank, activity.rank + 1, span, 1).inMpi;
  return `${place}\n${share > 0 ? `${percent(share, 1)} in short calls` : "Outside MPI"}`;
}

function resetView() {
  view = wholeJob();
  redraw();
}

/** @type {Record<string, () => void>} */
const KEYS = {
  "+": () => move("time", 0.5),
  "-": () => move("time", 2),
  0: resetView,
  ArrowLeft: () => pan(-0.2, 0),
  ArrowRight: () => pan(0.2, 0),
  ArrowUp: () => pan(0, -0.2),
  ArrowDown: () => pan(0, 0.2),
};

byId("zoom-in", HTMLElement).addEventListener("click", KEYS["+"]);
byId("zoom-out", HTMLElement).addEventListener("click", KEYS["-"]);
byId("zoom-reset", HTMLElement).addEventListener("click", resetView);
tooltip(timeline, describePoint);
timeline.addEventListener("keydown", (event) => {
  if (!(event.key in KEYS) || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  KEYS[event.key]();
});
timeline.addEventListener("wheel", (event) => {
  // With nothing left to zoom out of, the page scrolls.
  const isWhole = lengthOf(view.time) >= wholeJob().time.end;
  if (isWhole && event.deltaY > 0 && !event.shiftKey) return;
  event.preventDefault();
  // With Shift, some browsers turn the wheel sideways.
  const factor = 1.003 ** (event.shiftKey ? event.deltaY || event.deltaX : event.deltaY);
  if (event.shiftKey) move("rows", factor, rowAt(event.offsetY));
  else
    move("time", factor, timeAt(event.offsetX), (event.deltaX / plotWidth()) * lengthOf(view.time));
});
timeline.addEventListener("dblclick", (event) => move("time", 0.25, timeAt(event.offsetX)));
timeline.addEventListener("pointerdown", (event) => timeline.setPointerCapture(event.pointerId));
timeline.addEventListener("pointermove", (event) => {
  if (event.buttons) pan(-event.movementX / plotWidth(), -event.movementY / PLOT_HEIGHT);
});
