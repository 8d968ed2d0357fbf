// The data that `src/report/page.rs` puts into the page. Times are in seconds.

/**
 * @typedef {{computing: number, waiting: number, transfer: number}} Split
 * @typedef {{split: Split, rank: number, host: string, cpus: string, transport: string,
 *   start: number, end: number}} Rank
 * @typedef {{call: string, place: string, address: ?string,
 *   file: ?string, line: ?number, function: ?string,
 *   calls: number, bytes: number, waiting: number, transfer: number, ranks: number,
 *   longest_rank: number, longest: number}} Site
 * @typedef {{text: string, kind: string, site: number, time: number}} Cause
 * @typedef {{least: number, count: number, bytes: number}} SizeClass
 * @typedef {{split: Split, command: string, size: number, duration: number, failure: ?string,
 *   notes: string[], clock_error: number, causes: Cause[], sites: Site[], ranks: Rank[],
 *   message_sizes: SizeClass[], collective_sizes: SizeClass[]}} Figures
 * @typedef {{bin_seconds: number, tick_seconds: number, shortest: number,
 *   rows: {bins: string, calls: string}[]}} Timeline
 * @typedef {{figures: Figures, dropped_sites: number, timeline: Timeline,
 *   matrix: {ranks_per_row: number, cells: string}}} Data
 */

/** @type {Data} */
export const data = JSON.parse(document.getElementById("data")?.textContent ?? "");
export const figures = data.figures;

/** All ranks' time. */
export const total = figures.split.computing + figures.split.waiting + figures.split.transfer;

/** @type {(keyof Split)[]} */
export const PARTS = ["computing", "waiting", "transfer"];

/** Those that have reported, by their numbers. */
export const ranks = new Map(figures.ranks.map((rank) => [rank.rank, rank]));

/** @param {string} base64 */
export function decode(base64) {
  const text = atob(base64);
  const array = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) array[index] = text.charCodeAt(index);
  return array;
}
