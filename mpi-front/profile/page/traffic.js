// Who sends how much to whom, and in which sizes.

/** @import {SizeClass} from "./data.js" */
import { data, decode, figures } from "./data.js";
import { bytes, count, counted, ranges } from "./format.js";
import { bar, byId, colour, prepare, rgb, table, ticks, tooltip } from "./widgets.js";

const matrix = byId("matrix", HTMLCanvasElement);
const measure = byId("measure", HTMLSelectElement);
const cells = new Float32Array(decode(data.matrix.cells).buffer);
const GROUP = data.matrix.ranks_per_row;
const SIDE = Math.ceil(figures.size / GROUP);
const AXES = { left: 52, top: 36, bottom: 34 };

const cellSize = () => (matrix.clientWidth - AXES.left) / SIDE;

export function drawMatrix() {
  const [size, side] = [cellSize(), cellSize() * SIDE];
  const pen = prepare(matrix, AXES.top + side + AXES.bottom);
  const values = cells.filter((_, index) => index % 2 === measure.selectedIndex);
  const most = values.reduce((one, other) => Math.max(one, other), 0);
  const [light, dark] = [rgb("paper"), rgb("transfer")];
  // By the square root, so that small volumes show beside large ones.
  /** @param {number} share */
  const shade = (share) =>
    `rgb(${light.map((start, index) => start + (dark[index] - start) * (0.1 + 0.9 * Math.sqrt(share)))})`;

  pen.textAlign = "center";
  pen.fillText("to rank", AXES.left + side / 2, 8);
  for (const rank of ticks(0, figures.size, side / 36, 1)) {
    const place = ((rank + 0.5) / GROUP) * size;
    pen.fillText(String(rank), AXES.left + place, AXES.top - 9);
    pen.fillText(String(rank), AXES.left - 16, AXES.top + place);
  }
  pen.save();
  pen.rotate(-Math.PI / 2);
  pen.fillText("from rank", -AXES.top - side / 2, 8);
  pen.restore();
  const legend = AXES.top + side + 20;
  pen.textAlign = "left";
  pen.fillText(
    `up to ${measure.selectedIndex ? counted(most, "message") : bytes(most)}`,
    AXES.left + 108,
    legend,
  );
  pen.strokeStyle = colour("line");
  pen.strokeRect(AXES.left - 0.5, AXES.top - 0.5, side, side + 1);
  for (let x = 0; x < 100; x++) {
    pen.fillStyle = shade(x / 99);
    pen.fillRect(AXES.left + x, legend - 6, 1, 11);
  }

  const painted = size > 8 ? size - 1 : Math.ceil(size);
  for (const [cell, value] of values.entries()) {
    if (value === 0) continue;
    const [x, y] = [cell % SIDE, Math.floor(cell / SIDE)].map((index) => Math.round(index * size));
    pen.fillStyle = shade(value / most);
    pen.fillRect(AXES.left + x, AXES.top + y, painted, painted);
  }
}

/** @param {number} row */
function ranksOf(row) {
  const members = Array.from({ length: GROUP }, (_, index) => row * GROUP + index);
  return `${GROUP > 1 ? "ranks" : "rank"} ${ranges(members.filter((rank) => rank < figures.size))}`;
}

measure.addEventListener("change", drawMatrix);
tooltip(matrix, (x, y) => {
  const [from, to] = [y - AXES.top, x - AXES.left].map((place) => Math.floor(place / cellSize()));
  if (Math.min(from, to) < 0 || Math.max(from, to) >= SIDE) return undefined;
  const [size, messages] = cells.subarray(2 * (from * SIDE + to));
  return `From ${ranksOf(from)} to ${ranksOf(to)}\n${bytes(size)} in ${counted(messages, "message")}`;
});

/**
 * @param {string} id
 * @param {string} title
 * @param {SizeClass[]} classes
 */
export function listSizes(id, title, classes) {
  /** @param {"count" | "bytes"} key */
  const bars = (key) => (/** @type {SizeClass} */ row) =>
    bar([["transfer", row[key]]], Math.max(...classes.map((other) => other[key]), 1));
  table(
    id,
    [
      {
        title,
        style: "name",
        show: ({ least }) => (least ? `from ${bytes(least, 1024)}` : "empty"),
      },
      { title: "Count", show: (row) => count(row.count) },
      { title: "", show: bars("count") },
      { title: "Volume", show: (row) => bytes(row.bytes) },
      { title: "", show: bars("bytes") },
    ],
    classes,
  );
  byId(id, HTMLElement).hidden = classes.length === 0;
}
