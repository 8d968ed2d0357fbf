// The summary and the notes, and the order in which the page is filled.

import { data, figures, PARTS, total } from "./data.js";
import { counted, percent, seconds } from "./format.js";
import { drawRanks, listHosts } from "./ranks.js";
import { listSites } from "./sites.js";
import { drawTimeline, showWorstCall } from "./timeline.js";
import { drawMatrix, listSizes } from "./traffic.js";
import { bar, byId, element, fill } from "./widgets.js";

const MEANINGS = {
  computing: "outside MPI",
  waiting: "for a late rank",
  transfer: "the rest of MPI",
};
const CAUSES_SHOWN = 5;

function summarize() {
  document.title = `${figures.command} - Muster profile`;
  fill("command", figures.command);
  const hosts = new Set(figures.ranks.map((rank) => rank.host)).size;
  const where = `${counted(figures.size, "rank")} on ${counted(hosts, "host")}`;
  fill(
    "facts",
    `${where} ran for ${seconds(figures.duration)}, ${percent(total - figures.split.computing, total)} of it in MPI.`,
  );
  fill("failure", `The job failed, and these figures end there.\n${figures.failure}`);
  byId("failure", HTMLElement).hidden = figures.failure === null;
  fill(
    "split",
    bar(
      PARTS.map((part) => [part, figures.split[part]]),
      total,
    ),
  );
  const shares = PARTS.map((part) => {
    const [share, meaning] = [
      element("b", "", percent(figures.split[part], total)),
      element("span", "quiet", MEANINGS[part]),
    ];
    return element("span", "", element("span", `swatch ${part}`), share, ` ${part} `, meaning);
  });
  fill("shares", ...shares);
  const causes = figures.causes.slice(0, CAUSES_SHOWN).map((cause) => {
    const share = element("b", "", percent(cause.time, total));
    const button = element(
      "button",
      "",
      element("span", `swatch ${cause.kind}`),
      share,
      cause.text,
    );
    button.title = "Show the worst of these calls in the timeline";
    button.addEventListener("click", () => showWorstCall(cause.site));
    return element("li", "", button);
  });
  fill("causes", ...causes);
  fill("warnings", ...figures.notes.map((note) => element("p", "", `${note}.`)));
}

function explain() {
  const { shortest, bin_seconds: bin } = data.timeline;
  const notes = [
    "A call waits until the last rank that it needs has entered the matching call. Polls that find nothing also wait",
    shortest > 0
      ? `The timeline is thinned out: calls under ${seconds(shortest)} may be averaged over ${seconds(bin)}. All other figures count every call`
      : "The timeline has every call",
    data.matrix.ranks_per_row > 1 &&
      `The matrix is thinned out: a row or column sums ${data.matrix.ranks_per_row} ranks. The JSON has each pair`,
    data.dropped_sites > 0 &&
      `The table is thinned out: the cheapest ${counted(data.dropped_sites, "site")} are only in the JSON`,
    figures.clock_error > 0 &&
      `The hosts' clocks were aligned to within ${seconds(figures.clock_error)}`,
    figures.sites.slice(0, 3).some((site) => !site.line) &&
      "Places have a file and a line if the program is compiled with -g",
  ];
  fill("notes", ...notes.filter(Boolean).map((note) => element("li", "", `${note}.`)));
}

function draw() {
  drawTimeline();
  drawRanks();
  drawMatrix();
}

summarize();
listSites();
listSizes("message-sizes", "Messages", figures.message_sizes);
listSizes("collective-sizes", "Collectives", figures.collective_sizes);
listHosts();
explain();
draw();
addEventListener("resize", draw);
