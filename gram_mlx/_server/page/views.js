// The three views. Each fills the deck, and says what an answer or a skip does to it.

import { enqueue, page, remember, settled } from "./controls.js";
import { content, deck, spell } from "./deck.js";
import { $, bar, call, count, make, named, percent, problem, toast } from "./service.js";
import { events, info, watch } from "./summary.js";

const PAGE = 60; // Examples that Review shows at first.

function open(view, tab, title, hint = "", ...tools) {
  page.view = view;
  for (const button of document.querySelectorAll("[data-view]")) button.ariaCurrent = button.dataset.view === tab;
  for (const id of ["confusions", "question", "answer", "more"]) $(id).hidden = true;
  $("title").replaceChildren(named(title));
  $("hint").textContent = hint;
  $("tools").replaceChildren(...tools.filter(Boolean));
  document.activeElement.blur();
  problem();
  show(view, [], "Loading…", 0);
  scrollTo(0, 0);
}

/** Show cards, or the message if there are none. A view that has been left shows nothing. */
function show(view, cards, message, cursor) {
  if (page.view !== view) return;
  deck.show(cards, cursor);
  $("empty").textContent = message;
  $("empty").hidden = Boolean(cards.length) || !message;
}

/** Bring the guesses of unlabelled cards up to date. */
async function guess(cards) {
  cards = cards.filter((card) => card.label == null && card.in_pool);
  if (!cards.length) return;
  const { examples } = await call("pool/predict", { ids: cards.map((card) => card.id) });
  // A label stays, since it may have been given while this call was under way.
  examples.forEach((card, at) => Object.assign(cards[at], card, { label: cards[at].label ?? card.label }));
}

/** A view whose cards stay where they are when they are answered. */
const inPlace = () => ({
  answered(cards, isBack) {
    if (page.view !== this) return;
    deck.select([]);
    const at = deck.cards.indexOf(isBack ? cards[0] : cards.at(-1));
    deck.show(deck.cards, at < 0 ? undefined : at + !isBack);
  },
  skip(cards) {
    this.answered(cards);
    deck.focus();
  },
  async changed() {
    await guess(deck.cards);
    deck.show(deck.cards);
  },
});

// Label

const labelling = {
  /** The cards that are shown, and after them a few that wait, so that a gap fills at once. */
  queue: [],
  /** The latest answers, which the server may not have heard of yet. */
  recent: [],
  skipped: new Set(),
  isFetching: false,
  isExhausted: false,

  get size() {
    return info.kind === "images" ? 18 : 10;
  },

  open() {
    if (page.view !== this) open(this, "label", "Worth labelling next");
    this.changed();
  },

  show(cursor) {
    if (page.view !== this) return;
    const { size, busy, error, unlabelled } = info.pool;
    const again = () => {
      this.skipped.clear();
      this.changed();
    };
    let message = "Finding what is most worth labelling…";
    if (!size) message = `There is nothing to label. Start again with a folder or a table: gram-mlx serve ${info.name} POOL`;
    else if (error) message = "Nothing more can be offered. Put right what is said above, and start gram-mlx serve again.";
    else if (this.isExhausted && !busy) {
      message = this.skipped.size ? "Only examples that you skipped are left." : "The whole pool is labelled. Review shows which labels look wrong.";
    }
    const noun = { classes: "class", tags: "tag", numbers: "number" }[info.task];
    $("hint").textContent = !size ? "" : info.examples
      ? `${unlabelled.toLocaleString("en")} unlabelled. Accept the guesses that are right, and give the others their ${noun}${noun === "tag" ? "s" : ""}.`
      : `Select a few that belong together, type their ${noun} below, and press Enter. Guesses start with your first answer.`;
    if (Boolean(this.skipped.size) !== $("tools").hasChildNodes()) {
      $("tools").replaceChildren(...(this.skipped.size ? [make("button", { onclick: again }, "Bring back the skipped")] : []));
    }
    show(this, this.queue.slice(0, this.size), message, cursor);
  },

  answered(cards, isBack) {
    const first = Math.max(0, this.queue.indexOf(cards[0]));
    this.queue = this.queue.filter((card) => !cards.includes(card));
    if (isBack) this.queue.unshift(...cards);
    else this.recent = [...this.recent.slice(-100), ...cards];
    this.show(first);
    if (page.view === this && !$("typed").matches(":focus")) deck.focus();
  },

  skip(cards) {
    for (const card of cards) this.skipped.add(card.id);
    remember(() => {
      for (const card of cards) this.skipped.delete(card.id);
      this.answered(cards, true);
    });
    this.answered(cards);
    this.refill();
  },

  async changed() {
    this.isExhausted = false;
    this.show();
    await guess(this.queue);
    this.queue = this.queue.filter((card) => card.label == null);
    this.show();
    $("cards").dispatchEvent(new Event("guessed")); // The benchmark times this.
    this.refill();
  },

  async refill() {
    if (this.isFetching || this.queue.length >= 1.5 * this.size || !info.pool.done) return;
    this.isFetching = true;
    try {
      const n = Math.max(this.size, 2 * this.size - this.queue.length);
      const taken = () => [...this.queue, ...this.recent.filter((card) => card.label != null)].map((card) => card.id);
      const { examples } = await call("pool/suggest", { n, exclude: [...this.skipped, ...taken()] });
      const meanwhile = new Set(taken());
      this.queue.push(...examples.filter((card) => !meanwhile.has(card.id)));
      this.isExhausted = !examples.length;
    } finally {
      this.isFetching = false;
    }
    this.show();
  },
};

async function search(query, title, example) {
  const view = inPlace(), back = make("button", { onclick: () => labelling.open() }, "Back to suggestions");
  open(view, "label", title, "Unlabelled examples of the pool, the closest first.", back);
  $("answer").hidden = !example;
  if (example) $("answer").replaceChildren(make("div", {}, content(example)));
  await settled();
  const { examples } = await call("pool/find", { ...query, n: 24 }).catch(failed(view));
  show(view, examples, "The pool has no unlabelled example left.");
}

const failed = (view) => (error) => {
  show(view, [], "");
  throw error;
};

// Review

/** Show what a route lists, a page at a time. */
async function list(view, route, query, message) {
  await settled();
  const limit = PAGE, offset = deck.cards.length;
  const found = await call(`${route}?${new URLSearchParams({ ...query, offset, limit })}`).catch(failed(view));
  if (page.view !== view) return;
  show(view, [...deck.cards, ...found.examples], message);
  $("more").hidden = deck.cards.length >= found.total;
  $("more").textContent = `Show more (${deck.cards.length.toLocaleString("en")} of ${found.total.toLocaleString("en")} shown)`;
  $("more").onclick = () => {
    $("more").hidden = true;
    list(view, route, query, message);
  };
  return found;
}

async function review(pair) {
  const view = inPlace();
  const hint = "The other examples disagree with these labels. The most suspect come first; further down, more are just hard.";
  const title = pair ? `Labelled ${pair.label}, but more like ${pair.predicted}` : "Suspects";
  open(view, "review", title, hint, pair && make("button", { onclick: () => review() }, "All suspects"));
  await settled();
  if (!info.examples) return show(view, [], "Nothing is labelled yet. Start under Label.");
  const found = await list(view, "audit", pair, "No label looks wrong. Pick a class to browse its examples.");
  if (!found) return;
  if (!pair) $("title").textContent = count(found.total, "suspect");
  $("confusions").hidden = !found.confusions.length;
  $("confusions").replaceChildren(make("h3", {}, "Confusions"), ...found.confusions.slice(0, 6).map(([label, predicted, number]) =>
    make("button.chip", { onclick: () => review({ label, predicted }), ariaCurrent: label === pair?.label && predicted === pair?.predicted },
      named(label), " → ", named(predicted), make("small", {}, number))));
}

function browse(label) {
  const view = inPlace();
  if (label === undefined) open(view, "review", "All examples");
  else {
    const more = info.pool.size && make("button", { onclick: () => search({ label }, `More of ${label}`) }, "Find more");
    open(view, "review", label, "To correct an example, give it another label. To join this to another, give it that name.", renaming(label), more);
  }
  list(view, "examples", label === undefined ? {} : { label }, "There are none. Start under Label.");
}

function renaming(old) {
  const input = make("input", { placeholder: "New name", ariaLabel: "New name", required: true });
  const button = make("button", {}, "Rename");
  const isJoin = () => input.value.trim() !== old && Object.hasOwn(info.counts, input.value.trim());
  const rename = (from, to, then) => enqueue(async () => {
    await call("relabel", { mapping: { [from]: to } });
    toast(`${from} is now ${to}.`);
    then?.();
    browse(to);
  });
  input.oninput = () => (button.textContent = isJoin() ? "Join" : "Rename");
  const onsubmit = (event) => {
    event.preventDefault();
    const name = input.value.trim();
    if (!isJoin()) rename(old, name, () => remember(() => rename(name, old)));
    else if (confirm(`Join ${old} into ${name}? This cannot be undone.`)) rename(old, name);
  };
  return make("form", { onsubmit }, input, button);
}

// Ask

function ask() {
  const view = inPlace();
  open(view, "ask", "Ask the model", "See its answer, how sure it is, and which of your examples voted for it.");
  if (!info.examples) return show(view, [], "The model has no examples to answer from yet. Start under Label.");
  const noun = { images: "picture", sounds: "sound" }[info.kind];
  const columns = info.kind === "rows" ? Object.keys(info.columns) : info.feature_names;
  const cell = (name) => make("input", { name, type: ["picture", "sound"].includes(info.columns?.[name]?.role) ? "file" : "text" });
  const fields = noun
    ? [[`Choose a ${noun}, or drop it here`, make("input", { type: "file", required: true, onchange: () => $("question").requestSubmit() })]]
    : columns?.map((name) => [name, cell(name)])
      ?? [[info.kind === "text" ? "A text" : "A vector, as numbers with commas between them", make("textarea", { rows: 2, required: true, dir: "auto" })]];
  const inputs = fields.map(([, input]) => input);
  $("fields").replaceChildren(...fields.map(([title, input]) => make("label", {}, named(title), input)));
  $("question").hidden = false;
  $("question").onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || !event.target.matches("textarea")) return;
    event.preventDefault();
    $("question").requestSubmit();
  };
  $("question").onsubmit = async (event) => {
    event.preventDefault();
    const [{ value, files }] = inputs;
    if (noun) {
      const address = await dataAddress(files[0]);
      return explain(view, { example: address }, { media: noun, address });
    }
    if (columns) {
      const cells = inputs.map(async ({ name, value, files }) => [name, files?.length ? await dataAddress(files[0]) : value]);
      return explain(view, { example: Object.fromEntries(await Promise.all(cells)) });
    }
    return explain(view, { example: info.kind === "text" ? value : value.split(/[\s,[\]]+/).filter(Boolean).map(Number) });
  };
  show(view, [], "");
  inputs[0].focus();
  return view;
}

const dataAddress = (file) => new Promise((resolve, reject) => {
  const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result), onerror: () => reject(reader.error) });
  reader.readAsDataURL(file);
});

/** `query` has an example or an id, and `card` is how to show it, if the form does not. */
async function explain(view, query, card) {
  problem();
  $("answer").hidden = true;
  show(view, [], "Asking…", 0);
  await settled();
  const { prediction, evidence } = await call("explain", query).catch(failed(view));
  if (page.view !== view) return;
  const { label, probability, unsure, top } = prediction;
  const like = query.id === undefined ? { like: [query.example] } : { ids: [query.id] };
  const shown = card ?? (info.kind === "text" ? { example: query.example } : undefined);
  const odds = ([name, value]) => [
    named(name), make("span.number.faint", {}, info.task === "tags" ? value.toFixed(2) : percent(value)), bar(value),
  ];
  $("answer").replaceChildren(...[
    card && make("div", {}, content(card)),
    make("div", {},
      make("h3", {}, "Answer"),
      make("p.figure", {}, named(spell(label))),
      probability != null && make("p.faint", {}, `${percent(probability)} sure.${unsure ? " But it looks like none of the classes." : ""}`),
      info.pool.size > 0 && make("button", { onclick: () => search(like, "More like this", shown) }, "More like this")),
    top.length > 0 && make("div.odds", {}, top.flatMap(odds)),
  ].filter(Boolean));
  $("answer").hidden = false;
  $("hint").textContent = "Below the answer are the examples whose votes count most. Correct one, and its vote moves with it.";
  view.changed = () => explain(view, query, card);
  show(view, evidence, "", 0);
}

page.actions = {
  label: () => labelling.open(),
  review: () => review(),
  ask,
  why() {
    const card = deck.current, view = ask();
    document.activeElement.blur();
    $("question").hidden = true;
    explain(view, { id: card.id }, card);
  },
  similar: () => search({ ids: [deck.current.id] }, "More like this", deck.current),
};
for (const button of document.querySelectorAll("[data-view]")) button.onclick = () => info.pool && page.actions[button.dataset.view]();
events.addEventListener("browse", (event) => browse(event.detail ?? undefined));
events.addEventListener("info", () => (info.pool.size || !info.examples ? labelling.open() : review()), { once: true });
events.addEventListener("info", () => {
  if (page.view !== labelling) return;
  labelling.show();
  if (!labelling.isExhausted || info.pool.busy) labelling.refill();
});
watch();
