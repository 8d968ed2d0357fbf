// Elements, tables, canvases and the tooltip. Text enters the page only as text nodes.

/** @typedef {string | Node} Content */

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 */
export function byId(id, type) {
  const found = document.getElementById(id);
  if (found instanceof type) return found;
  throw new Error(`the page has no ${id}`);
}

/**
 * @param {string} id
 * @param {Content[]} content
 */
export function fill(id, ...content) {
  byId(id, HTMLElement).replaceChildren(...content);
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {Content[]} content
 */
export function element(tag, className, ...content) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...content);
  return made;
}

/**
 * @param {[string, number][]} parts Each one's class and amount.
 * @param {number} whole What fills the bar.
 */
export function bar(parts, whole) {
  const pieces = parts.map(([className, amount]) => {
    const piece = element("span", className);
    piece.style.width = `${(100 * amount) / whole}%`;
    return piece;
  });
  return element("div", "bar", ...pieces);
}

/**
 * @template Row
 * @typedef {{title: string, show: (row: Row) => Content, style?: "name" | "text",
 *   key?: (row: Row) => number | string}} Column
 */

/**
 * @template Row
 * @param {string} id
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @returns The cells of the head, and the rows of the body.
 */
export function table(id, columns, rows) {
  const heads = columns.map((column) => element("th", column.style ?? "", column.title));
  const lines = rows.map((row) =>
    element(
      "tr",
      "",
      ...columns.map((column) => element("td", column.style ?? "", column.show(row))),
    ),
  );
  fill(id, element("thead", "", element("tr", "", ...heads)), element("tbody", "", ...lines));
  return { heads, lines };
}

/** @param {string} name One of the style sheet's colours. */
export function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/** @param {string} name */
export function rgb(name) {
  return [1, 3, 5].map((start) => Number.parseInt(colour(name).slice(start, start + 2), 16));
}

/**
 * Clears a canvas, and makes it sharp at its present width.
 * @param {HTMLCanvasElement} canvas
 * @param {number} height
 */
export function prepare(canvas, height) {
  canvas.style.height = `${height}px`;
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = canvas.getContext("2d");
  if (!pen) throw new Error("the browser cannot draw");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "12px system-ui, sans-serif";
  pen.textBaseline = "middle";
  pen.fillStyle = colour("quiet");
  return pen;
}

/**
 * Round places for an axis's labels.
 * @param {number} start
 * @param {number} end
 * @param {number} most How many fit.
 * @param {number} finest
 */
export function ticks(start, end, most, finest = 0) {
  const least = Math.max((end - start) / Math.max(most, 1), finest);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => power * factor >= least) ?? 10);
  const first = Math.ceil(start / step);
  return Array.from(
    { length: Math.ceil(end / step) - first },
    (_, index) => (first + index) * step,
  );
}

/**
 * Shows what `describe` says of the point under the pointer.
 * @param {HTMLElement} target
 * @param {(x: number, y: number) => string | undefined} describe
 */
export function tooltip(target, describe) {
  const tip = byId("tip", HTMLElement);
  target.addEventListener("pointermove", (event) => {
    const text = event.buttons ? undefined : describe(event.offsetX, event.offsetY);
    tip.hidden = !text;
    tip.textContent = text ?? "";
    tip.style.left = "0";
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 24))}px`;
    tip.style.top = `${Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 4)}px`;
  });
  target.addEventListener("pointerleave", () => {
    tip.hidden = true;
  });
}
