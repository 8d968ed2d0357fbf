// The table of call sites, to sort and filter.

/** @import {Site} from "./data.js" */
/** @import {Column} from "./widgets.js" */
import { figures, total } from "./data.js";
import { bytes, count, label, percent, seconds } from "./format.js";
import { markSite } from "./timeline.js";
import { bar, byId, element, table } from "./widgets.js";

/** The rows that are shown at first. */
const FEW_SITES = 12;
const filter = byId("filter", HTMLInputElement);
const moreSites = byId("more-sites", HTMLElement);

/** @param {Site} site */
const costOf = (site) => site.waiting + site.transfer;

/**
 * @param {string} title
 * @param {(site: Site) => number} key
 * @param {(value: number) => string} spell
 * @returns {Column<Site>}
 */
const numbers = (title, key, spell) => ({ title, key, show: (site) => spell(key(site)) });
/** @param {number} time */
const ofAll = (time) => percent(time, total);

/** @param {Site} site */
function whereabouts(site) {
  const detail = site.line ? site.function : site.function && site.address?.replace(/.*\+/, "+");
  const place = element("span", "", site.place, element("span", "quiet", ` ${detail ?? ""}`));
  place.title = site.file ?? site.address ?? "";
  return place;
}

/** @type {Column<Site>[]} */
const COLUMNS = [
  { title: "Call", style: "name", key: (site) => site.call, show: (site) => site.call },
  { title: "Place", style: "text", key: (site) => site.place, show: whereabouts },
  numbers("Time", costOf, ofAll),
  {
    title: "",
    show: (site) =>
      bar(
        [
          ["waiting", site.waiting],
          ["transfer", site.transfer],
        ],
        costOf(figures.sites[0]),
      ),
  },
  numbers("Waiting", (site) => site.waiting, ofAll),
  numbers("Transfer", (site) => site.transfer, ofAll),
  numbers("Per rank", (site) => costOf(site) / site.ranks, seconds),
  {
    title: "Longest",
    key: (site) => site.longest,
    show: (site) =>
      element(
        "span",
        "",
        seconds(site.longest),
        element("span", "quiet", ` rank ${site.longest_rank}`),
      ),
  },
  numbers("Calls", (site) => site.calls, count),
  numbers("Data", (site) => site.bytes, bytes),
];

let order = { column: COLUMNS[2], sign: -1 };
let showsAll = false;
/** @type {Site | undefined} */
let chosenSite;

/** @param {Column<Site>} column */
function sortBy(column) {
  order = { column, sign: order.column === column ? -order.sign : column.style ? 1 : -1 };
  listSites();
}

/** @param {Site} site */
function choose(site) {
  chosenSite = site === chosenSite ? undefined : site;
  markSite(chosenSite ? figures.sites.indexOf(chosenSite) : -1);
  if (chosenSite) byId("timeline", HTMLElement).scrollIntoView({ block: "nearest" });
  listSites();
}

export function listSites() {
  const [key, wanted] = [order.column.key ?? costOf, filter.value.toLowerCase()];
  const found = figures.sites.filter((site) =>
    `${label(site)} ${site.function ?? ""}`.toLowerCase().includes(wanted),
  );
  found.sort(
    (one, other) => order.sign * (Number(key(one) > key(other)) - Number(key(one) < key(other))),
  );
  const shown = showsAll ? found : found.slice(0, FEW_SITES);
  const { heads, lines } = table("sites", COLUMNS, shown);
  for (const [index, column] of COLUMNS.entries()) {
    if (!column.key) continue;
    heads[index].replaceChildren(element("button", "", column.title));
    heads[index].addEventListener("click", () => sortBy(column));
    if (column === order.column)
      heads[index].ariaSort = order.sign > 0 ? "ascending" : "descending";
  }
  for (const [index, site] of shown.entries()) {
    lines[index].classList.toggle("chosen", site === chosenSite);
    lines[index].addEventListener("click", () => choose(site));
  }
  moreSites.hidden = found.length <= FEW_SITES;
  moreSites.textContent = showsAll ? "Show fewer" : `Show all ${count(found.length)}`;
}

filter.addEventListener("input", listSites);
moreSites.addEventListener("click", () => {
  showsAll = !showsAll;
  listSites();
});
