// What is always in view: the estimate, the count in each class, and the pool's progress.

import { $, bar, blobAddress, call, count, make, named, percent, problem, toast } from "./service.js";

/** The latest answer of /info. */
export const info = {};
/** Classes or tags in the order that they came, so that each keeps its number key. */
export const names = [];
/** Sends "info" after each refresh, and "browse" when a class is clicked. */
export const events = new EventTarget();

let auditTimer, auditTime = 0, auditEnd = 0, wasOffline = false;

export async function refresh() {
  const { version } = info;
  Object.assign(info, await call("info"));
  const present = new Set(Object.keys(info.counts));
  names.splice(0, Infinity, ...new Set([...names.filter((name) => present.has(name)), ...present]));
  showProgress(info.pool);
  if (version !== info.version) {
    showCounts();
    $("estimate").classList.add("stale");
    scheduleEstimate();
  }
  events.dispatchEvent(new Event("info"));
}

/** Refresh for as long as the page is open, since programs may change the model too. */
export async function watch() {
  try {
    await refresh();
    if (wasOffline) problem();
    wasOffline = false;
  } catch (error) {
    if (!wasOffline) problem(error);
    wasOffline = true;
  }
  setTimeout(watch, info.pool?.busy ? 500 : 3000);
}

/** An answer waits for an audit that is under way. So audits get a twentieth of the time, and
 * start just after an answer, while the next example is being read, or else in a long pause. */
function scheduleEstimate() {
  const isDue = performance.now() - auditEnd > 20 * auditTime;
  clearTimeout(auditTimer);
  auditTimer = setTimeout(async () => {
    const start = performance.now(), failed = (error) => ({ notes: [error.message] });
    auditEnd = Infinity;
    showEstimate(info.examples > 1 ? await call("audit?limit=0").catch(failed) : { notes: [] });
    auditEnd = performance.now();
    auditTime = Math.min(auditEnd - start, 3000);
  }, isDue ? 0 : 500 + 10 * auditTime);
}

function showEstimate({ estimate, notes }) {
  const spell = estimate?.is_share ? percent : (value) => value.toFixed(2);
  $("estimate").classList.remove("stale");
  $("estimate-name").textContent = `Estimated ${estimate?.name ?? (info.task === "numbers" ? "R²" : "accuracy")}`;
  $("estimate-value").textContent = estimate ? spell(estimate.value) : "–";
  const range = estimate?.interval
    ? [make("span", {}, "95% interval: "), estimate.interval.map(spell).join(" to ")]
    : [estimate ? "" : "Label more to see it."];
  $("estimate-range").replaceChildren(...range);
  $("estimate-about").firstChild.textContent = estimate ? `From ${count(estimate.examples, "example")}` : "Why not?";
  $("estimate-about").hidden = !notes.length;
  $("estimate-about").lastChild.replaceChildren(...notes.map((note) => make("p.text", {}, note)));
}

function showCounts() {
  document.title = `${info.name} · gram-mlx`;
  $("name").textContent = info.name;
  $("classes-name").textContent = { classes: "Classes", tags: "Tags", numbers: "Labelled" }[info.task];
  const most = Math.max(...Object.values(info.counts));
  const row = (title, number, label) => {
    const onclick = () => events.dispatchEvent(new CustomEvent("browse", { detail: label }));
    const cells = [named(title), make("span.number.faint", {}, number.toLocaleString("en"))];
    return make("li", {}, make("button", { onclick }, cells, label !== undefined && bar(number / most)));
  };
  $("counts").replaceChildren(
    row("All examples", info.examples),
    ...Object.entries(info.counts).map(([name, number]) => row(name, number, name)),
  );
  document.querySelector("[data-download='labels.csv']").disabled = !info.examples;
  document.querySelector("[data-download='predictions.csv']").disabled = !(info.examples && info.pool.size);
}

function showProgress({ size, done, busy, error }) {
  const [text, meter] = $("progress").children;
  $("progress").hidden = !busy && !error;
  text.className = error ? "caveat" : "faint small";
  text.textContent = error
    ? `Encoding the pool stopped: ${error}`
    : `Encoding the pool: ${done.toLocaleString("en")} of ${size.toLocaleString("en")}. ` +
      (done ? "You can label meanwhile." : "The encoder is loading, and the first time it is downloaded.");
  meter.replaceWith(bar(done / size));
}

for (const button of document.querySelectorAll("[data-download]")) {
  button.onclick = async () => {
    const download = button.dataset.download;
    toast(`Preparing ${download}…`);
    const href = await blobAddress(download);
    make("a", { href, download }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };
}
