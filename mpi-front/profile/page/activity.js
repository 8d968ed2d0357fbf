// What a rank did when: its longest calls exactly, and the others as a share of each bin.

import { data, decode, figures } from "./data.js";

/** @typedef {{start: number, end: number, waiting: number, site: number, late: number}} Call */

const WORDS_PER_CALL = 5;
const { bin_seconds: BIN, tick_seconds: TICK } = data.timeline;

/** By rank. */
export const activities = new Map(
  data.timeline.rows.map((row, index) => {
    const words = new Uint32Array(decode(row.calls).buffer);
    /** @type {Call[]} */
    const calls = [];
    for (let first = 0; first < words.length; first += WORDS_PER_CALL) {
      const [start, duration, waiting, site, late] = words.subarray(first, first + WORDS_PER_CALL);
      calls.push({
        start: start * TICK,
        end: (start + duration) * TICK,
        waiting: waiting * TICK,
        site,
        late,
      });
    }
    return [figures.ranks[index].rank, { ...figures.ranks[index], bins: decode(row.bins), calls }];
  }),
);

/**
 * Cuts a span of time into columns, and gives for each the share in which some ranks were running,
 * in MPI, waiting, and at the chosen site.
 * @param {number} firstRank
 * @param {number} endRank
 * @param {{start: number, end: number}} span
 * @param {number} columns
 * @param {number} site
 */
export function sample(firstRank, endRank, { start, end }, columns, site = -1) {
  const [running, inMpi, waiting, chosen] = Array.from(
    { length: 4 },
    () => new Float32Array(columns),
  );
  const [scale, weight] = [columns / (end - start), 1 / (endRank - firstRank)];
  /** @type {(shares: Float32Array, from: number, to: number, share: number) => void} */
  const add = (shares, from, to, share) => {
    const right = Math.min((to - start) * scale, columns);
    for (let left = Math.max((from - start) * scale, 0); left < right; ) {
      const next = Math.min(Math.floor(left) + 1, right);
      shares[Math.floor(left)] += (next - left) * share;
      left = next;
    }
  };
  for (let rank = firstRank; rank < endRank; rank++) {
    const activity = activities.get(rank);
    if (!activity) continue;
    add(running, activity.start, activity.end, weight);
    const { bins, calls } = activity;
    for (let bin = Math.floor(start / BIN); bin < Math.min(end / BIN, bins.length / 2); bin++) {
      if (bins[2 * bin] === 0) continue;
      add(inMpi, bin * BIN, (bin + 1) * BIN, (weight * bins[2 * bin]) / 255);
      add(waiting, bin * BIN, (bin + 1) * BIN, (weight * bins[2 * bin + 1]) / 255);
    }
    for (const call of calls) {
      if (call.end < start || call.start > end) continue;
      add(inMpi, call.start, call.end, weight);
      add(waiting, call.start, call.start + call.waiting, weight);
      if (call.site === site) add(chosen, call.start, call.end, weight);
    }
  }
  return { running, inMpi, waiting, chosen };
}
