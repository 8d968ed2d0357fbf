// Each rank's time, and where ranks ran.

/** @import {Rank} from "./data.js" */
import { figures, PARTS, ranks } from "./data.js";
import { percent, ranges, seconds } from "./format.js";
import { bar, byId, colour, prepare, table, ticks, tooltip } from "./widgets.js";

const chart = byId("ranks", HTMLCanvasElement);
const CHART = { left: 64, top: 8, height: 150 };
/** A host with more ranks shows only the range of their CPUs. */
const MOST_BINDINGS = 8;

/** @param {Rank} rank */
const timeOf = ({ split }) => split.computing + split.waiting + split.transfer;
const columnWidth = () => (chart.clientWidth - CHART.left) / figures.size;

export function drawRanks() {
  const pen = prepare(chart, CHART.top + CHART.height + 20);
  const longest = figures.ranks.reduce((most, rank) => Math.max(most, timeOf(rank)), 1e-9);
  const [width, bottom] = [columnWidth(), CHART.top + CHART.height];
  pen.textAlign = "right";
  for (const time of ticks(0, longest, 5)) {
    pen.fillText(seconds(time), CHART.left - 6, bottom - (time / longest) * CHART.height);
  }
  pen.textAlign = "center";
  for (const rank of ticks(0, figures.size, (width * figures.size) / 64, 1)) {
    pen.fillText(`rank ${rank}`, CHART.left + (rank + 0.5) * width, bottom + 12);
  }
  const gap = width >= 6 ? width / 10 : 0;
  /** @param {number} rank */
  const edge = (rank) =>
    Math.round((CHART.left + rank * width) * devicePixelRatio) / devicePixelRatio;
  const colours = PARTS.map(colour);
  // Where ranks share a pixel, the one that computes the longest stays visible.
  for (const rank of figures.ranks.toSorted(
    (one, other) => one.split.computing - other.split.computing,
  )) {
    const shown = Math.max(edge(rank.rank + 1) - edge(rank.rank) - 2 * gap, 1);
    let top = bottom;
    for (const [index, part] of PARTS.entries()) {
      const height = (rank.split[part] / longest) * CHART.height;
      top -= height;
      pen.fillStyle = colours[index];
      pen.fillRect(edge(rank.rank) + gap, top, shown, height);
    }
  }
}

tooltip(chart, (x) => {
  const rank = ranks.get(Math.floor((x - CHART.left) / columnWidth()));
  if (!rank) return undefined;
  const parts = PARTS.map(
    (part) => `${part} ${seconds(rank.split[part])} (${percent(rank.split[part], timeOf(rank))})`,
  );
  return [`Rank ${rank.rank} on ${rank.host}, CPUs ${rank.cpus}`, ...parts].join("\n");
});

/** @param {Rank[]} members */
function bindings(members) {
  const sets = [...new Set(members.map((rank) => rank.cpus))];
  if (sets.length === 1) return members.length === 1 ? sets[0] : `${sets[0]}, shared`;
  const shown = sets.length > MOST_BINDINGS ? [...sets.slice(0, 3), "…", ...sets.slice(-1)] : sets;
  return shown.join(" | ");
}

export function listHosts() {
  /** @type {Map<string, Rank[]>} */
  const hosts = new Map(figures.ranks.map((rank) => [rank.host, []]));
  for (const rank of figures.ranks) hosts.get(rank.host)?.push(rank);
  /** @type {(members: Rank[], amount: (rank: Rank) => number) => number} */
  const sum = (members, amount) => members.reduce((time, rank) => time + amount(rank), 0);
  /** @param {Rank[]} members */
  const split = (members) =>
    bar(
      PARTS.map((part) => [part, sum(members, (rank) => rank.split[part])]),
      sum(members, timeOf),
    );
  table(
    "hosts",
    [
      { title: "Host", style: "text", show: (members) => members[0].host },
      {
        title: "Ranks",
        style: "text",
        show: (members) => ranges(members.map((rank) => rank.rank)),
      },
      { title: "CPUs", style: "text", show: bindings },
      { title: "Transport", style: "name", show: (members) => members[0].transport },
      { title: "Time", style: "name", show: split },
    ],
    [...hosts.values()],
  );
}
