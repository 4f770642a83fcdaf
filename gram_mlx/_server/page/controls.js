// The keys, the buttons and the bar at the bottom. The page starts here.
//
// A letter always goes into the box, so that typing a name can never run a command.

import { answer, classes, clearTags, completions, forget, nextUndo, proposalFor, skip, suggestionFor, undo } from "./answers.js";
import { focusCards, move, play, scrollToCursor, toggle } from "./deck.js";
import { $, fill, make, named, say } from "./dom.js";
import { useToken } from "./service.js";
import { current, draw, isSame, onDraw, refresh, report, shown, spell, state, targets } from "./state.js";
import { download, keyOf } from "./summary.js";
import { browse, canGoBack, go, isComposing } from "./views.js";

const box = $("typed"), isMac = /Mac|iP/.test(navigator.platform);
const select = (cards) => (state.view.selected = new Set(cards.map((card) => card.id)));

const ACTIONS = {
  ...go,
  accept: () => answer() || ACTIONS.type(),
  choose: ({ name }) => answer(name),
  skip,
  undo,
  forget,
  clear: clearTags,
  all: () => select(state.view.selected.size ? [] : shown()),
  same: () => select(shown().filter((card) => isSame(suggestionFor(card), suggestionFor(current())))),
  none: () => select([]),
  toggle: () => toggle(state.view.cursor),
  left: () => move(-1),
  right: () => move(1),
  up: () => move(-1, true),
  down: () => move(1, true),
  play,
  why: () => go.why(current()),
  similar: () => go.similar(current()),
  browse: ({ name }) => browse(name),
  download: ({ name }) => download(name),
  dismiss: () => (state.problem = null),
  type() {
    box.focus({ preventScroll: true });
    if (!state.view.selected.size) scrollToCursor();
  },
  help: () => $("keys").showModal(),
};

/** Whether each action can be taken now. Those that are not listed always can. */
const CONDITIONS = {
  ...Object.fromEntries(["accept", "choose", "skip", "all", "same", "toggle"].map((name) => [name, current])),
  undo: nextUndo,
  forget: () => targets().some((card) => card.label !== null),
  clear: () => state.info.task === "tags" && current(),
  why: () => current()?.at_hand && state.info.width,
  similar: () => current()?.at_hand && state.info.pool.size && (state.info.width || state.info.kind !== "rows"),
  back: canGoBack,
};
const isPossible = (name) => name === "help" || Boolean(state.view && (CONDITIONS[name] ?? (() => true))());

function act(name, details) {
  if (!isPossible(name)) return;
  const { view } = state, { cursor } = view ?? {};
  try {
    ACTIONS[name](details);
  } catch (error) {
    return report(error);
  }
  draw();
  if (view === state.view && cursor !== view?.cursor) scrollToCursor();
}

// A button hands the keys back to the cards, or the next Enter would press it again.
addEventListener("click", ({ target, detail }) => {
  const button = target.closest("button");
  if (!button || button.form) return;
  if (document.activeElement === button || (detail && document.activeElement === document.body)) focusCards();
  if (button.dataset.action) act(button.dataset.action, button.dataset);
}, true);

const KEYS = {
  Enter: "accept", " ": "toggle", Escape: "none", "/": "type", "?": "help",
  ArrowLeft: "left", ArrowRight: "right", ArrowUp: "up", ArrowDown: "down",
};
const WITH_ALT = {
  S: "skip", F: "forget", G: "same", C: "clear", P: "play",
  W: "why", M: "similar", B: "back", L: "label", R: "review", Q: "ask",
};
const WITH_CONTROL = { z: "undo", a: "all" };
const MOVES = ["left", "right", "up", "down"];

addEventListener("keydown", (event) => {
  const { key, target, altKey } = event, control = event.ctrlKey || event.metaKey;
  if (isComposing(event) || event.defaultPrevented || document.querySelector("dialog[open]")) return;
  const isField = target.matches("textarea, input:not([type=checkbox])");
  if (isField && key === "Escape") return focusCards();
  let name, details;
  if (altKey && !control) {
    // On a Mac, Option with a letter is a character of its own, and only the code names the letter.
    name = !(isField && isMac) && WITH_ALT[String.fromCharCode(event.keyCode)];
  } else if (isField || (target.matches("button, summary, audio") && ["Enter", " "].includes(key))) {
    return;
  } else if (control && !altKey) {
    name = !event.shiftKey && WITH_CONTROL[key];
  } else if (state.info && !state.typed && keyOf(state.info.keys[key]) === key) {
    [name, details] = ["choose", { name: state.info.keys[key] }];
  } else if (!(name = KEYS[key]) && (key.length === 1 || key === "Dead" || (key === "Backspace" && state.typed))) {
    return act("type");
  }
  if (!name) return;
  event.preventDefault();
  if (!event.repeat || MOVES.includes(name)) act(name, details); // A key that is held answers once.
});

box.oninput = () => {
  Object.assign(state, { typed: box.value, highlighted: 0 });
  draw();
};
box.onkeydown = (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key], { length } = completions();
  if (isComposing(event) || !(step || ["Enter", "Escape"].includes(event.key))) return;
  event.preventDefault();
  if (event.key === "Escape") state.typed = "";
  else if (!step) event.repeat || act("accept");
  else if (length) state.highlighted = (state.highlighted + step + length) % length;
  else if (!state.typed) act(step > 0 ? "down" : "up");
  if (!state.typed) focusCards();
  draw();
};

$("token").onsubmit = (event) => {
  event.preventDefault();
  useToken(event.target.elements.token.value.trim());
  refresh();
};

/** The classes to click: those with a key first, or the completions of what is typed. */
function drawChoices() {
  const { task, target_names: names } = state.info, found = completions(), all = classes();
  const rank = (name) => Number(keyOf(name) ?? 10);
  const listed = found.length ? found : all.toSorted((a, b) => rank(a) - rank(b)).slice(0, 300);
  box.placeholder = box.ariaLabel = { classes: "Type a class", tags: "Type tags", numbers: `Type ${names?.join(", ") ?? "a number"}` }[task];
  if (box.value !== state.typed) box.value = state.typed;
  const chips = listed.map((name) => ({ name, key: !found.length && keyOf(name), isNew: !all.includes(name) }));
  const build = ({ name, key, isNew }) => {
    const chip = make("button.chip", { tabIndex: -1 }, key && key !== name && make("kbd", {}, key), isNew && "New: ", named(name));
    Object.assign(chip.dataset, { action: "choose", name });
    return chip;
  };
  fill($("choices"), chips, (chip) => chip, build, (chip, { name }) => chip.classList.toggle("current", name === found[state.highlighted]));
  // However long the names are, each that has a key is in view.
  const last = [...$("choices").querySelectorAll("kbd")].at(-1)?.parentElement;
  $("choices").style.minHeight = last ? `${last.offsetTop + last.offsetHeight}px` : "";
  $("choices").querySelector(".current")?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

/** The button says what it would save. */
function acceptText() {
  const cards = targets(), many = state.view.selected.size ? ` ${cards.length}` : "";
  if (state.info.task === "numbers" && state.typed.trim()) return `Save${many} as ${state.typed.trim()}`;
  const labels = cards.map(proposalFor).filter((label) => label !== null);
  if (state.info.task === "tags" && cards.some((card) => state.typed.trim() || state.view.drafts.has(card.id))) return `Save tags${many && ` of${many}`}`;
  if (state.typed.trim() && labels.length) return `Save${many} as ${spell(labels[0])}`;
  if (labels.length && cards.every((card) => card.label !== null)) return many ? `Change ${labels.length}` : `Change to ${spell(labels[0])}`;
  return `Accept${many && ` ${labels.length}`}`;
}

let fadeTimer, drawnStatus;
function drawMessages() {
  const { pending, status, problem, outage } = state;
  const text = pending.length ? `Saving: ${pending[0].what}${pending[1] ? `, and ${pending.length - 1} more` : ""}…` : status;
  say($("status"), text);
  if (text !== drawnStatus) {
    $("status").classList.remove("old");
    clearTimeout(fadeTimer);
    if (!pending.length) fadeTimer = setTimeout(() => $("status").classList.add("old"), 4000);
  }
  drawnStatus = text;
  $("problem").hidden = !(problem ?? outage);
  say($("problem").firstChild, (problem ?? outage)?.message);
  $("problem").lastChild.hidden = !problem;
  $("token").hidden = outage?.status !== 401;
}

onDraw(() => {
  drawMessages();
  for (const button of document.querySelectorAll("nav button, #actions button, #back")) {
    button.disabled = !isPossible(button.dataset.action);
  }
  if (!state.view) return;
  const button = (name) => document.querySelector(`[data-action=${name}]`), { size } = state.view.selected;
  $("controls").hidden = !current() && !nextUndo();
  box.disabled = !current();
  say(button("accept").firstChild, acceptText());
  say(button("all").firstChild, size ? `Unselect ${size}` : "Select all");
  button("undo").title = nextUndo() ? `Undo ${nextUndo().what}` : "";
  drawChoices();
});

for (const key of document.querySelectorAll("kbd.alt")) key.prepend(isMac ? "⌥" : "Alt ");
for (const key of document.querySelectorAll("kbd.control")) key.prepend(isMac ? "⌘" : "Ctrl ");

// Other tabs and programs change the model too.
setInterval(() => document.hidden || refresh(), 1000);
for (const type of ["visibilitychange", "focus", "hashchange"]) addEventListener(type, refresh);
refresh();
