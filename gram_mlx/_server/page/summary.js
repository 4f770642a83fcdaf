// Draws what is always in view: the estimate, the classes, the pool's progress, the downloads.

import { $, bar, count, fill, grouped, make, named, percent, say } from "./dom.js";
import { addressOf, call, inCommandWords } from "./service.js";
import { draw, onDraw, state, unhurried } from "./state.js";

/** The latest answer of /audit. */
export let audit = {};
let askedVersion;

export const updateAudit = unhurried(async () => {
  const { version, examples } = state.info;
  const failed = (error) => (error.status === 422 ? { notes: [error.message], version } : (askedVersion = null, audit));
  audit = examples > 1 ? await call("audit?limit=0").catch(failed) : { version };
});

/** The digit that gives a class at once, if any. It must not be the start of another's name. */
export function keyOf(name) {
  const { keys, counts } = state.info, key = Object.keys(keys).find((digit) => keys[digit] === name);
  return key && !Object.keys(counts).some((other) => other !== key && other.startsWith(key)) ? key : undefined;
}

/** A range stands in the place of the figure until there are enough examples for one. */
function drawEstimate() {
  const { estimate, notes = [], version } = audit, { interval, is_precise: isPrecise } = estimate ?? {};
  const spell = estimate?.is_share ? percent : (value) => value.toFixed(2).replace("-", "−");
  const range = interval?.map(spell).join(" to ");
  $("estimate").classList.toggle("stale", !(version >= state.version));
  $("estimate-value").classList.toggle("range", !isPrecise);
  say($("estimate-name"), `Estimated ${{ classes: "accuracy", tags: "F1", numbers: "R²" }[state.info.task]}`);
  say($("estimate-value"), isPrecise ? spell(estimate.value) : range ?? "–");
  say($("estimate-range"), isPrecise ? `95% interval: ${range}` : range ? "A 95% interval. Labels narrow it." : "Label more to see it.");
  $("estimate-about").hidden = !notes.length && !estimate;
  say($("estimate-about").firstChild, estimate ? `From ${count(estimate.examples, "example")}` : "Why not?");
  const method = estimate ? ["Each example is predicted as if it had been forgotten."] : [];
  fill($("estimate-about").lastChild, [...method, ...notes], (note) => note, (note) => make("p.text", {}, inCommandWords(note)));
}

function drawCounts() {
  const { task, examples, counts } = state.info, most = Math.max(1, ...Object.values(counts));
  say($("classes-name"), { classes: "Classes", tags: "Tags", numbers: "Labelled" }[task]);
  const build = ([name]) => {
    const button = make("button", {}, make("kbd"), named(name ?? "All examples"), make("span.number.faint"), name !== undefined && bar(0));
    Object.assign(button.dataset, { action: "browse" }, name !== undefined && { name });
    return make("li", {}, button);
  };
  fill($("counts"), [[undefined, examples], ...Object.entries(counts)], ([name]) => [name], build, (row, [name, number]) => {
    const [key, , figure, meter] = row.firstChild.children;
    say(key, keyOf(name));
    say(figure, grouped(number));
    if (meter) meter.firstChild.style.width = `${(100 * number) / most}%`;
  });
}

function drawPool({ size, done, busy, error, unreadable, reasons }) {
  const [text, meter] = $("progress").children;
  $("progress").hidden = !busy && !error;
  text.className = error ? "caveat" : "faint small";
  say(text, error
    ? `Encoding the pool stopped: ${error}`
    : `Encoding the pool: ${grouped(done)} of ${grouped(size)}. ` +
      (done ? "You can label meanwhile." : "The encoder is loading, and the first time it is downloaded."));
  meter.firstChild.style.width = `${(100 * done) / size}%`;
  $("unreadable").hidden = !unreadable;
  say($("unreadable").firstChild, `${count(unreadable, "file")} of the pool cannot be read`);
  fill($("unreadable").lastChild, reasons, (each) => each, ([name, why]) => make("li", {}, make("span.path", {}, name), `: ${why}`));
}

let drawnInfo;
onDraw(() => {
  const { info } = state;
  if (!info) return;
  if (askedVersion !== info.version && !state.outage) {
    askedVersion = info.version;
    updateAudit();
  }
  drawEstimate();
  if (info === drawnInfo) return;
  drawnInfo = info;
  document.title = `${info.name} · gram-mlx`;
  say($("name"), info.name);
  drawCounts();
  drawPool(info.pool);
  const [labels, predictions] = $("downloads").querySelectorAll("button");
  labels.disabled = !info.examples;
  predictions.disabled = !(info.width && info.pool.size) || info.pool.busy;
  predictions.title = info.pool.busy ? "When the whole pool is encoded" : "Your pool, with the answers and the predictions added";
});

/** The address of a download lasts only as long as its link. */
const links = [];

export async function download(name) {
  const link = make("a", { download: name });
  links.push(link);
  state.status = `Preparing ${name}…`;
  draw();
  try {
    link.href = await addressOf(name, link);
    link.click();
  } finally {
    state.status = "";
    draw();
  }
}
