// Spells figures for people.

/** @import {Site} from "./data.js" */

/**
 * @param {number} value
 * @param {number} precision
 */
function digits(value, precision) {
  return String(Number(value.toPrecision(precision)));
}

/**
 * @param {number} time
 * @param {number} precision
 */
export function seconds(time, precision = 3) {
  if (time === 0) return "0";
  if (time >= 0.1) return `${digits(time, precision)} s`;
  if (time >= 1e-4) return `${digits(time * 1e3, precision)} ms`;
  return `${digits(time * 1e6, precision)} µs`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  const share = whole > 0 ? (100 * part) / whole : 0;
  return `${share.toFixed(share < 9.95 ? 1 : 0)}%`;
}

/**
 * @param {number} size
 * @param {1000 | 1024} base
 */
export function bytes(size, base = 1000) {
  const units =
    base === 1000 ? ["kB", "MB", "GB", "TB", "PB"] : ["KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = units.filter((_, index) => size >= base ** (index + 1)).length;
  return `${digits(size / base ** power, 3)} ${["B", ...units][power]}`;
}

/** @param {number} number */
export function count(number) {
  return Math.round(number).toLocaleString("en");
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function counted(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/**
 * Such as "0-3, 7".
 * @param {number[]} ascending
 */
export function ranges(ascending) {
  const firsts = ascending.filter((number, index) => ascending[index - 1] !== number - 1);
  const lasts = ascending.filter((number, index) => ascending[index + 1] !== number + 1);
  return firsts
    .map((first, run) => (first === lasts[run] ? first : `${first}-${lasts[run]}`))
    .join(", ");
}

/** @param {Site | undefined} site */
export function label(site) {
  return site
    ? `${site.call} ${site.line ? "at" : "from"} ${site.place}`
    : "A call that is not listed";
}
