// All that the page knows. Other modules change it and call `draw`, which redraws from it alone.

import { rounded } from "./dom.js";
import { call } from "./service.js";

export const state = {
  /** The latest answer of /info, and the latest version that any answer has shown. */
  info: null,
  version: 0,
  /** What is shown: see views.js. */
  view: null,
  /** The text in the box at the bottom, and which of its completions is highlighted. */
  typed: "",
  highlighted: 0,
  /** Answers that the server has yet to acknowledge, and those that can be undone, oldest first. */
  pending: [],
  undoable: [],
  /** What was last saved. */
  status: "",
  /** What last failed: a message, and perhaps the ids of the examples that were not saved. */
  problem: null,
  /** The error that keeps the page from following the model. */
  outage: null,
};

const painters = [];
export const onDraw = (painter) => painters.push(painter);

export function draw() {
  const { view } = state;
  if (view) {
    // The cursor stays on its example. If that has gone, it goes to the one in its place.
    const cards = shown(), at = cards.findIndex((card) => card.id === view.cursor);
    view.place = at < 0 ? Math.max(0, Math.min(view.place, cards.length - 1)) : at;
    view.cursor = cards[view.place]?.id;
    view.selected = new Set(cards.map((card) => card.id).filter((id) => view.selected.has(id)));
  }
  for (const painter of painters) painter();
}

/** Show what has failed. The word of the last save goes, lest it seem to be about this. */
export function report({ message }, ids) {
  Object.assign(state, { problem: { message, ids }, status: "" });
  draw();
}
addEventListener("unhandledrejection", (event) => report(event.reason));

// Labels. A class is a string, and tags and numbers are arrays. An example with none has null.

const nameOf = (value) => (typeof value === "boolean" ? (value ? "True" : "False") : String(value));

export function asLabel(value) {
  if (value == null) return null;
  const { task } = state.info;
  return task === "classes" ? nameOf(value) : task === "tags" ? value.map(nameOf).sort() : [value].flat();
}

/** A guessed number is rounded here, so that accepting it saves just what was shown. */
export const asGuess = (value) => (state.info.task === "numbers" ? asLabel(value)?.map(rounded) ?? null : asLabel(value));
export const asOdds = (top) => top.map(([name, value]) => [nameOf(name), value]);
export const spell = (label) => [label].flat().join(", ") || "no tags";
/** The interval of a number, or those of several. */
export const spellInterval = (interval) =>
  (Array.isArray(interval[0]) ? interval : [interval]).map((ends) => ends.map(rounded).join(" to ")).join(", ");
export const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);
/** With one class, every probability is 1. */
export const hasOdds = () => Object.keys(state.info.counts).length > 1;
export const isClass = (name) => Object.hasOwn(state.info.counts, name);

// Examples

/** The latest that is known of each, by id. */
const known = new Map();

/** Take in the cards of a response. Those that were `asked` for and are not among them are gone. */
export function remember({ examples, version }, asked = []) {
  state.version = Math.max(state.version, version);
  const cards = examples.map((card) => ({ ...card, label: asLabel(card.label), guess: asGuess(card.guess), top: asOdds(card.top) }));
  for (const card of [...asked.map((id) => ({ id, isGone: true })), ...cards]) {
    if (!(known.get(card.id)?.version > version)) known.set(card.id, { ...card, version });
  }
  return examples.map(({ id, likelier, group, vote }) => ({ id, likelier: asGuess(likelier), group, vote }));
}

/** An example as the person knows it: with the last label that they gave, saved or not. */
export function cardOf(id) {
  const answer = state.pending.flatMap((each) => each.answers).findLast((each) => each.id === id);
  return answer ? { ...known.get(id), label: answer.label, isPending: true } : known.get(id);
}

/** All the cards that a view could show. */
export const cardsOf = (view) =>
  view.items.map((item) => ({ ...cardOf(item.id), ...item })).filter((card) => !card.isGone && view.admits(card));

export const shown = () => (state.view ? cardsOf(state.view).slice(0, state.view.size) : []);
export const current = () => shown().find((card) => card.id === state.view.cursor);

/** The cards that an answer goes to. */
export const targets = () =>
  shown().filter(({ id }) => (state.view.selected.size ? state.view.selected.has(id) : id === state.view.cursor));

// Following the model

let isRefreshing = false, isStale = false;

/** Bring `info` and the view up to date. Nothing waits for this. */
export async function refresh() {
  isStale = true;
  if (isRefreshing) return;
  isRefreshing = true;
  try {
    while (isStale) {
      isStale = false;
      if (!state.outage) await followView(); // After an answer, new guesses come first.
      const before = state.info, info = await call("info");
      if (info.version < before?.version) location.reload(); // The server's clock has been set back.
      if (state.view && (state.outage || info.pool.done !== before.pool.done)) state.view.version = 0;
      Object.assign(state, { info, version: Math.max(state.version, info.version), outage: null });
      draw();
      await followView();
    }
  } catch (error) {
    state.outage = error;
  }
  isRefreshing = false;
  draw();
}

/** Labels and guesses follow at once. Which examples belong may take an audit, and comes later. */
async function followView() {
  const { view, version } = state;
  if (!view || view.version === version) return;
  const ids = view.items.map((item) => item.id);
  view.version = version;
  view.isFollowing = true;
  try {
    if (ids.length) remember(await call("cards", { ids }), ids);
  } finally {
    view.isFollowing = false;
  }
  view.drawn = version;
  view.reload();
  draw();
}

/** Returns a function that asks for `task` to be run. An answer waits for an audit that is under
 * way, so unless it is urgent, a task gets a twentieth of the time: it starts just after an
 * answer, while the next example is being read, or else in a long pause. */
export function unhurried(task) {
  let timer, took = 0, last = 0, ended = 0, isRunning = false, isWanted = false, isUrgent = false;
  async function run() {
    const start = performance.now();
    [isRunning, isWanted, isUrgent] = [true, false, false];
    await task().catch(report);
    ended = performance.now();
    // One slow run says little: the server may have been loading its encoder.
    [isRunning, took, last] = [false, Math.min(ended - start, last, 3000), ended - start];
    if (isWanted) ask();
    draw();
  }
  function ask(urgently) {
    isWanted = true;
    isUrgent ||= urgently;
    clearTimeout(timer);
    if (!isRunning) timer = setTimeout(run, isUrgent || performance.now() - ended > 20 * took ? 0 : 10 * took);
  }
  return Object.assign(ask, { isBusy: () => isRunning || isWanted });
}
