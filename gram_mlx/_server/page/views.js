// The views: which examples each lists, and what stands above them.

import { describe, rename } from "./answers.js";
import { content, focusCards } from "./deck.js";
import { $, bar, chance, count, fill, grouped, make, named, say } from "./dom.js";
import { call } from "./service.js";
import { asGuess, asOdds, cardsOf, draw, hasOdds, isClass, onDraw, refresh, remember, report, shown, spell, spellInterval, state, unhurried } from "./state.js";
import { audit, updateAudit } from "./summary.js";

const PAGE = 60; // Examples that Review adds at a time.

/** A view. Its `load` is called after each change of the model, to bring `items` up to date. */
function makeView(own) {
  const view = {
    tab: "", title: () => "", hint: () => "", empty: () => "",
    /** Elements: beside the title, and between it and the cards. `update` redraws them. */
    tools: [], panels: [], update() {},
    /** The ids of its examples, with what only this view says of each. */
    items: [], admits: () => true, size: Infinity, total: 0,
    cursor: undefined, place: 0, selected: new Set(), scroll: 0,
    /** Tags that are being edited, by id; and the ids that have been answered here. */
    drafts: new Map(), answered: new Set(),
    version: 0, isLoaded: false, error: "",
    ...own,
  };
  view.load = unhurried(async () => {
    try {
      await own.load(view);
      Object.assign(view, { isLoaded: true, error: "" });
    } catch (error) {
      view.error = error.status === 422 ? error.message : ""; // An outage is shown as such.
      if (error.status === undefined) throw error;
      if (error.status !== 422) state.outage = error;
    }
  });
  view.reload = () => view.load(!view.isLoaded || view.isQuick);
  return view;
}

// Going from view to view. The browser's history holds places in `visited`.

const visited = [];

function enter(view) {
  if (state.view) state.view.scroll = scrollY;
  Object.assign(state, { view, typed: "", highlighted: 0, problem: null });
  view.version = 0;
  draw();
  focusCards();
  scrollTo(0, view.scroll);
  refresh();
}

function open(view) {
  if (view !== state.view) history[state.view ? "pushState" : "replaceState"](visited.push(view) - 1, "");
  enter(view);
}

history.scrollRestoration = "manual";
addEventListener("popstate", ({ state: at }) => at !== null && state.info && enter(visited[at] ?? labelling));

/** Whether the view was reached from an example, to which Back returns. */
export const canGoBack = () => Boolean(state.view.isDetour);

function form(placeholder, action, submit) {
  const input = make("input", { placeholder, ariaLabel: placeholder, required: true, pattern: ".*\\S.*", dir: "auto" });
  const onsubmit = (event) => {
    event.preventDefault();
    Promise.resolve(submit(input.value.trim(), input)).catch(report);
  };
  return make("form", { onsubmit }, input, make("button", {}, action));
}

// Label

const NOUNS = { classes: "class", tags: "tags", numbers: "number" };
const hasGuesses = () => state.info.examples > 0 || Object.keys(state.info.counts).length > 0;
const canDescribe = () => state.info.kind === "text" && state.info.task !== "numbers" && !state.info.readout_only;

const searching = form("Search the pool", "Search", (phrase) => find({ phrase }, `Like “${phrase}”`));
const naming = form("Names, with commas", "Add classes", async (text, input) => {
  const names = text.split(",").map((name) => name.trim()).filter((name) => name && !isClass(name));
  if (names.length) await describe(Object.fromEntries(names.map((name) => [name, name])), `adding ${names.join(", ")}`);
  input.value = "";
  focusCards();
});
const unskip = make("button", { onclick: () => (labelling.skipped.clear(), labelling.reload()) }, "Bring back the skipped");

const labelling = makeView({
  tab: "label",
  tools: [unskip, naming, searching],
  skipped: new Set(),
  isQuick: true,
  title: () => "Worth labelling next",
  admits: (card) => card.label === null && !labelling.skipped.has(card.id),

  hint() {
    const { pool, task } = state.info;
    if (!pool.unlabelled) return "";
    if (!hasGuesses() && canDescribe()) return `Add the ${task} by their names, and each example gets a guess. Or label a few: select them, type their ${NOUNS[task]}, and press Enter.`;
    if (!hasGuesses()) return `Select a few that belong together, type their ${NOUNS[task]}, and press Enter. Guesses start with your first answer.`;
    return `${grouped(pool.unlabelled)} unlabelled. Accept the guesses that are right, and give the others their ${NOUNS[task]}.`;
  },

  empty() {
    const { name, pool } = state.info;
    if (!pool.size) return `There is nothing to label. Start again with a folder or a table: gram-mlx serve ${name} POOL`;
    if (pool.error) return "Nothing more can be offered. Put right what is said above, and start gram-mlx serve again.";
    if (pool.busy || state.pending.length || labelling.load.isBusy()) return "Finding what is most worth labelling…";
    return pool.unlabelled && labelling.skipped.size
      ? "Only examples that you skipped are left."
      : "The whole pool is labelled. Review shows which labels look wrong.";
  },

  update() {
    const { kind, pool } = state.info;
    unskip.hidden = !labelling.skipped.size;
    naming.hidden = !canDescribe();
    say(naming.lastChild, `Add ${state.info.task}`);
    searching.hidden = !(pool.size && ["text", "images"].includes(kind));
  },

  /** A few more than are shown wait behind them, so that a gap fills at once. */
  async load(view) {
    const waiting = () => new Set([...cardsOf(view), ...state.pending.flatMap((each) => each.answers)].map((card) => card.id));
    const kept = waiting(), free = cardsOf(view).length;
    view.items = view.items.filter((item) => kept.has(item.id));
    if (free >= 1.5 * view.size || !state.info.pool.done) return;
    const n = Math.max(view.size, 2 * view.size - free);
    const found = await call("pool/suggest", { n, exclude: [...view.skipped, ...kept] });
    view.items.push(...remember(found).filter(({ id }) => !view.items.some((item) => item.id === id)));
    if (found.version < state.version) view.version = 0; // Its guesses are out of date already.
  },
});

/** The order is that of the moment of the search. Labels and guesses follow the model. */
function find(query, title, card) {
  open(makeView({
    tab: "label",
    isDetour: true,
    panels: card ? [make("div.panel.answer", {}, make("div", {}, content(card)))] : [],
    title: () => title,
    hint: () => "Unlabelled examples of the pool, the closest first.",
    empty: () => "The pool has no unlabelled example left.",
    async load(view) {
      if (!view.isLoaded) view.items = remember(await call("pool/find", { ...query, n: 24 }));
    },
  }));
}

// Review

/** A list of labelled examples. One that is answered here stays in its place, to be seen. */
function review(query, own) {
  open(makeView({
    tab: "review",
    wanted: PAGE,
    ...own,
    async load(view) {
      const found = await call("review", { ...query, n: view.wanted, shown: view.items.map((item) => item.id) });
      if (query.what !== "examples") updateAudit(true); // The server has just made it.
      const listed = new Map(remember(found).map((item) => [item.id, item]));
      const stay = view.items.flatMap((item) => listed.get(item.id) ?? (view.answered.has(item.id) ? { ...item, likelier: null } : []));
      view.items = [...new Map([...stay, ...listed.values()].map((item) => [item.id, item])).values()];
      if (query.what === "copies") view.items.sort((a, b) => a.group - b.group);
      Object.assign(view, { total: found.total, unseen: found.total - listed.size });
    },
  }));
}

/** Chips that lead to the suspects of each confusion, and to the near copies. */
const filters = make("div.chips.filters");

function drawFilters(active) {
  const confusions = (audit.confusions ?? []).slice(0, 6).map(([label, likelier, number]) => {
    const pair = { label: asGuess(label), likelier: asGuess(likelier) };
    return { text: `${pair.label} → ${pair.likelier}`, number, go: () => suspects(pair) };
  });
  const all = [
    { text: "All suspects", go: () => suspects() },
    ...confusions,
    ...(audit.copies ? [{ text: "Near copies", number: audit.copies, go: nearCopies }] : []),
  ];
  filters.hidden = all.length < 2 && active === all[0].text;
  fill(filters, all, (each) => each.text, (each) => make("button.chip", { onclick: each.go }, named(each.text), make("small")), (chip, each) => {
    chip.ariaCurrent = each.text === active;
    say(chip.lastChild, each.number && grouped(each.number));
  });
}

function suspects(pair) {
  review({ what: "suspects", ...pair }, {
    panels: [filters],
    update: () => drawFilters(pair ? `${pair.label} → ${pair.likelier}` : "All suspects"),
    title: (view) => (pair ? `Labelled ${pair.label}, but more like ${pair.likelier}` : view.isLoaded ? count(view.total, "suspect") : "Suspects"),
    hint: () => "The other examples disagree with these labels. The most suspect come first. Further down, more are just hard: skip those.",
    empty: () => (state.info.examples ? "No label looks wrong. Pick a class to browse its examples." : "Nothing is labelled yet. Start under Label."),
  });
}

function nearCopies() {
  review({ what: "copies" }, {
    panels: [filters],
    update: () => drawFilters("Near copies"),
    title: () => "Near copies",
    hint: () => "The examples of each set are nearly the same, so their labels should agree.",
    empty: () => "There are none.",
  });
}

export function browse(label) {
  const all = { title: () => "All examples", hint: () => "The latest first.", empty: () => "There are none. Start under Label." };
  if (label === undefined) return review({ what: "examples" }, all);
  const renaming = form("New name", "Rename", async (name) => {
    const now = await rename(label, name);
    if (now !== null && state.view.tools.includes(renaming)) browse(now);
    draw();
  });
  const more = make("button", { onclick: () => find({ label }, `More of ${label}`) }, "Find more");
  const descriptions = () => state.info.descriptions?.[label] ?? [];
  const remove = () => describe({ [label]: null }, `removing the description of ${label}`);
  const described = make("div.described", {}, make("p.text"), make("button", { onclick: remove }, "Remove"));
  review({ what: "examples", label }, {
    tools: [renaming, more],
    panels: [described],
    title: () => label,
    hint: () => (isClass(label) ? "To correct an example, give it another label. To join this to another, give it that name." : ""),
    empty: () => (isClass(label) ? "The model keeps no example of it." : `The model no longer has ${label}.`),
    update() {
      described.hidden = !descriptions().length;
      say(described.firstChild, `Described as ${descriptions().map((text) => `“${text}”`).join(", ")}`);
      renaming.hidden = !isClass(label);
      more.hidden = !(isClass(label) && state.info.pool.size);
    },
  });
}

// Ask

const MOST_BYTES = 23 << 20; // In base64 this is just under the limit of a request.

function asUpload(file) {
  if (file.size > MOST_BYTES) throw new Error(`${file.name} is over ${MOST_BYTES >> 20} MB. Choose a smaller copy.`);
  return new Promise((resolve, reject) => {
    const onerror = () => reject(new Error(`${file.name} cannot be read.`));
    const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result), onerror });
    reader.readAsDataURL(file);
  });
}

/** The form for the kind of example that the model takes. `submit` gets that example. */
function question(submit) {
  const { kind, columns, feature_names } = state.info;
  const noun = { images: "picture", sounds: "sound" }[kind], names = kind === "rows" && columns ? Object.keys(columns) : feature_names;
  const cell = (name) => make("input", { name, type: ["picture", "sound"].includes(columns?.[name]?.role) ? "file" : "text" });
  const fields = noun
    ? [[`Choose a ${noun}, or drop it here`, make("input", { type: "file", required: true, onchange: () => element.requestSubmit() })]]
    : names?.map((name) => [name, cell(name)])
      ?? [[kind === "text" ? "A text" : "A vector, as numbers with commas between them", make("textarea", { rows: 2, required: true, dir: "auto" })]];
  const valueOf = async ({ value, files }) => (files?.length ? asUpload(files[0]) : value);
  async function example() {
    const values = await Promise.all(fields.map(([, input]) => valueOf(input)));
    if (noun || kind === "text") return values[0];
    if (names) return Object.fromEntries(names.map((name, at) => [name, values[at]]));
    return values[0].split(/[\s,[\]]+/).filter(Boolean).map(Number);
  }
  const onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || isComposing(event) || !event.target.matches("textarea")) return;
    event.preventDefault();
    element.requestSubmit();
  };
  const onsubmit = (event) => {
    event.preventDefault();
    submit(null);
    example().then(submit, report);
  };
  const element = make("form.panel.question", { onsubmit, onkeydown },
    make("div.fields", {}, fields.map(([title, input]) => make("label", {}, named(title), input))),
    make("button.primary", {}, "Ask"));
  return element;
}

/** Whether a key belongs to an input method. Safari says so only by the code. */
export const isComposing = (event) => event.isComposing || event.keyCode === 229;

function answerPanel({ prediction, preview, descriptions }, query, card) {
  const { label, probability, unsure, top, interval } = prediction, { task, kind, pool } = state.info;
  const upload = preview && { media: preview.startsWith("data:image") ? "picture" : "sound", address: preview };
  const subject = card ?? upload ?? (kind === "text" ? { example: query.example } : undefined);
  const like = card ? { ids: [card.id] } : { like: [query.example] };
  const odds = ([name, value]) => [named(name), make("span.number.faint", {}, task === "tags" ? value.toFixed(2) : chance(value)), bar(value)];
  const remarks = [
    probability != null && hasOdds() && `${chance(probability)} sure.`,
    interval && `90% interval: ${spellInterval(interval)}.`,
    unsure && (task === "numbers" ? "But it is far from all the examples." : "But it looks like none of the classes."),
  ];
  return [
    (card ?? upload) && make("div", {}, content(subject)),
    make("div", {},
      make("h3", {}, "Answer"),
      make("p.figure", {}, named(spell(asGuess(label)))),
      make("p.faint", {}, remarks.filter(Boolean).join(" ")),
      descriptions.map(([name, text, vote]) => make("p.faint.small.text", {}, `The description “${text}” gives ${name} a vote of ${vote.toFixed(3)}.`)),
      pool.size > 0 && make("button", { onclick: () => find(like, "More like this", subject) }, "More like this")),
    (task === "tags" ? top.length > 0 : hasOdds()) && make("div.odds", {}, asOdds(top).flatMap(odds)),
  ].filter(Boolean);
}

/** Ask about a card, or else about what is put into the form. */
function ask(card) {
  const slot = make("div"), panel = make("div.panel.answer", { hidden: true });
  let query = card ? { id: card.id } : null;
  const submit = (example) => {
    query = example === null ? null : { example };
    Object.assign(view, { items: [], place: 0, isLoaded: false, error: "" });
    [panel.hidden, state.problem] = [true, null];
    view.reload();
    draw();
  };
  const view = makeView({
    tab: "ask",
    isDetour: Boolean(card),
    isQuick: true,
    panels: card ? [panel] : [slot, panel],
    title: () => (card ? "Why this answer?" : "Ask the model"),
    hint: () => (view.items.length
      ? "Below the answer are the examples whose votes count most. Correct one, and its vote moves with it."
      : "See its answer, how sure it is, and which of your examples voted for it."),
    empty: () => (hasGuesses() ? "" : "The model has no examples to answer from yet. Start under Label."),
    update() {
      if (!card && hasGuesses() && !slot.hasChildNodes()) slot.append(question(submit));
    },
    async load() {
      const asked = query;
      panel.hidden ||= !hasGuesses();
      if (!asked || !hasGuesses()) return;
      const found = await call("explain", asked);
      if (asked !== query) return;
      view.items = remember({ examples: found.evidence, version: found.version });
      panel.replaceChildren(...answerPanel(found, asked, card));
      panel.hidden = false;
    },
  });
  open(view);
  slot.querySelector("input, textarea")?.focus();
}

export const go = {
  label: () => open(labelling),
  review: () => suspects(),
  ask: () => ask(),
  why: ask,
  similar: (card) => find({ ids: [card.id] }, "More like this", card),
  back: () => canGoBack() && history.back(),
};

$("more").onclick = () => {
  state.view.wanted = state.view.total - state.view.unseen + PAGE;
  state.view.load(true);
  draw();
};

let drawnView;
onDraw(() => {
  const { view, info } = state;
  if (!info) return;
  labelling.size = info.kind === "images" ? 18 : 10;
  if (!view) return info.pool.size || !hasGuesses() ? go.label() : info.examples_kept ? go.review() : go.ask();
  if (view !== drawnView) {
    $("tools").replaceChildren(...view.tools);
    $("panels").replaceChildren(...view.panels);
    drawnView = view;
  }
  view.update();
  for (const tab of document.querySelectorAll("nav button")) tab.ariaCurrent = tab.dataset.action === view.tab;
  say($("title"), view.title(view));
  say($("hint"), view.hint());
  say($("empty"), view.error || (!shown().length && (view.isLoaded ? view.empty() : "Loading…")));
  say($("more"), view.unseen > 0 && `Show more (${grouped(view.unseen)} to go)`);
  const isCurrent = view.version === state.version && info.version === state.version && !view.isFollowing;
  document.querySelector("main").ariaBusy = state.pending.length > 0 || (!state.outage && (!isCurrent || view.load.isBusy()));
});
