// Answers, from the keyboard or the bar at the bottom: they change labels, and can be undone.

import { deck, spell } from "./deck.js";
import { $, call, count, make, named, problem, toast } from "./service.js";
import { events, info, names, refresh } from "./summary.js";

/** Set by the views: the one that is shown, and the actions that lead to another. */
export const page = { view: {}, actions: {} };

const undoable = [];
let pending = Promise.resolve();
let waiting = 0;
let highlighted = 0;

/** Run changes one at a time, in the order of the answers. The page does not wait for them. */
export function enqueue(change) {
  waiting += 1;
  pending = pending.then(change).catch(problem).then(async () => {
    waiting -= 1;
    if (waiting) return;
    await page.view.changed?.().catch(problem);
    await refresh().catch(problem);
  });
  return pending;
}
export const settled = () => pending;
addEventListener("beforeunload", (event) => waiting && event.preventDefault());

export function remember(undo) {
  undoable.push(undo);
  showActions();
}

/** Give each card a label, or null to forget it. The same call with the old labels undoes it. */
function setLabels(cards, labels, isUndo) {
  const view = page.view, before = cards.map((card) => card.label ?? null);
  const apply = (values, isBack) => {
    cards.forEach((card, at) => Object.assign(card, { label: values[at], draft: null, changed: !isBack }));
    view.answered(cards, isBack);
  };
  const undo = () => setLabels(cards, before, true);
  problem();
  if (!isUndo && cards.every((card, at) => card.in_pool || labels[at] !== null)) remember(undo);
  apply(labels, isUndo);
  enqueue(async () => {
    const route = (at) => (labels[at] === null ? "forget" : before[at] === null ? "pool/label" : "correct");
    try {
      for (const name of new Set(cards.map((_, at) => route(at)))) {
        const part = (values) => values.filter((_, at) => route(at) === name);
        const ids = part(cards).map((card) => card.id);
        await call(name, name === "forget" ? { ids } : { ids, labels: part(labels) });
      }
    } catch (error) {
      if (undoable.includes(undo)) undoable.splice(undoable.indexOf(undo), 1);
      apply(before, !isUndo);
      throw error;
    }
    const spelt = new Set(labels.map((label) => label !== null && spell(label)));
    const [only] = spelt, what = count(cards.length, "example");
    if (isUndo) toast("Undone.");
    else toast(only === false ? `Forgot ${what}.` : `Saved ${what}${spelt.size === 1 ? ` as ${only}` : ""}.`);
  });
}

/** A class, a tag to switch on or off, or a whole label. */
function choose(cards, choice) {
  cards = cards.filter((card) => card.id != null);
  if (!cards.length) return;
  if (info.task !== "tags" || Array.isArray(choice)) return setLabels(cards, cards.map(() => choice));
  const tagsOf = (card) => (card.draft ?? card.label ?? card.guess ?? []).map(String);
  const isOn = cards.every((card) => tagsOf(card).includes(choice));
  for (const card of cards) {
    card.draft = [...tagsOf(card).filter((tag) => tag !== choice), ...(isOn ? [] : [choice])];
  }
  deck.show(deck.cards);
}

const proposal = (card) => (card.id == null ? null : card.draft ?? card.guess);
const acceptable = () => deck.targets.filter((card) => proposal(card) != null);
const forgettable = () => deck.targets.filter((card) => card.id != null && card.label != null);

const actions = {
  accept() {
    const cards = acceptable();
    if (cards.length) setLabels(cards, cards.map(proposal));
    else $("typed").focus();
  },
  skip: () => page.view.skip(deck.targets),
  undo() {
    undoable.pop()?.();
    showActions();
  },
  forget() {
    const cards = forgettable();
    const question = `Forget ${count(cards.length, "example")}? This cannot be undone.`;
    if (cards.length && (cards.every((card) => card.in_pool) || confirm(question))) {
      setLabels(cards, cards.map(() => null));
    }
  },
  all: () => deck.select(deck.selection.length ? [] : deck.cards),
  same: () => deck.select(deck.cards.filter((card) => String(card.guess) === String(deck.current.guess))),
  none: () => deck.select([]),
  toggle: () => deck.toggle(deck.current),
  left: () => deck.move(-1),
  right: () => deck.move(1),
  up: () => deck.move(-1, true),
  down: () => deck.move(1, true),
  play: () => deck.play(),
  type: () => $("typed").focus(),
  help: () => $("keys").showModal(),
};

const KEYS = {
  enter: "accept", s: "skip", u: "undo", f: "forget", a: "all", g: "same", escape: "none",
  " ": "toggle", arrowleft: "left", arrowright: "right", arrowup: "up", arrowdown: "down",
  p: "play", "/": "type", "?": "help", w: "why", m: "similar", l: "label", r: "review", q: "ask",
};

function act(name) {
  if (!document.querySelector(`[data-action=${name}]:is([hidden], :disabled)`) || name === "accept") {
    (actions[name] ?? page.actions[name])();
  }
}

addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase(), { target } = event;
  if (document.querySelector("dialog[open]") || event.altKey) return;
  if (target.matches("textarea, input:not([type=checkbox])")) return key === "escape" && target.blur();
  if (target.matches("button, summary, audio") && ["enter", " "].includes(key)) return;
  const name = event.ctrlKey || event.metaKey ? key === "z" && "undo" : KEYS[key];
  if (name) {
    event.preventDefault();
    act(name);
  } else if (event.ctrlKey || event.metaKey) {
    return;
  } else if (info.task === "numbers") {
    if (/^[-.\d]$/.test(key)) $("typed").focus();
  } else if (shortcuts().has(key)) {
    choose(deck.targets, shortcuts().get(key));
  }
});

/** Each digit key's class: the first nine, unless some are named by digits, which keep their own. */
function shortcuts() {
  const digits = names.filter((name) => /^\d$/.test(name));
  return new Map(digits.length ? digits.map((name) => [name, name]) : names.slice(0, 9).map((name, at) => [String(at + 1), name]));
}

/** The classes that match what is typed, the closest first, and then a new one of that name. */
function choices() {
  const typed = $("typed").value.trim(), lower = typed.toLowerCase();
  if (info.task === "numbers") return [];
  const rank = (name) => (name === typed ? -2 : name.toLowerCase() === lower ? -1 : name.toLowerCase().indexOf(lower));
  const matches = names.filter((name) => name.toLowerCase().includes(lower));
  if (typed) matches.sort((a, b) => rank(a) - rank(b));
  return [...matches.slice(0, 30), ...(typed && !names.includes(typed) ? [typed] : [])];
}

function pick(choice) {
  $("typed").value = "";
  highlighted = 0;
  choose(deck.targets, choice);
  showChoices();
  deck.focus();
}

function pickNumbers() {
  const wanted = info.target_names ?? ["the number"], numbers = $("typed").value.trim().split(/[\s;]+/).map(Number);
  if (numbers.every(Number.isFinite)) return pick(numbers.length === 1 ? numbers[0] : numbers);
  const between = wanted.length > 1 ? ", and a space between them" : "";
  problem(new Error(`Type ${wanted.join(", ")} with a point for decimals${between}, as in 1250.5.`));
}

$("typed").onkeydown = (event) => {
  const found = choices(), step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.isComposing || !(step || event.key === "Enter")) return;
  event.preventDefault();
  event.stopPropagation();
  if (step) highlighted = (highlighted + step + found.length) % found.length || 0;
  else if (!$("typed").value.trim()) actions.accept();
  else if (info.task === "numbers") pickNumbers();
  else pick(found[highlighted]);
  showChoices();
};
$("typed").oninput = () => {
  highlighted = 0;
  showChoices();
};

let shownChoices;
function showChoices() {
  const found = choices(), isTyping = Boolean($("typed").value.trim());
  const state = JSON.stringify([found, isTyping, highlighted, names.length, info.task]);
  if (state === shownChoices) return; // A button that is replaced under the mouse loses its click.
  shownChoices = state;
  $("typed").placeholder = $("typed").ariaLabel = {
    classes: "Type a class", tags: "Type a tag", numbers: `Type ${info.target_names?.join(", ") ?? "a number"}`,
  }[info.task];
  $("choices").replaceChildren(...found.map((name, at) =>
    make(isTyping && at === highlighted ? "button.chip.current" : "button.chip", { onclick: () => pick(name) },
      !isTyping && shortcuts().get(String(at + 1)) === name && name !== String(at + 1) && make("kbd", {}, at + 1),
      !names.includes(name) && "New: ", named(name))));
  $("choices").querySelector(".current")?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

function showActions() {
  const button = (name) => document.querySelector(`[data-action=${name}]`);
  const { current, selection } = deck, hasContent = Boolean(current?.at_hand);
  $("controls").hidden = !current && !undoable.length;
  button("accept").firstChild.textContent = selection.length ? `Accept ${acceptable().length}` : "Accept";
  button("accept").disabled = !acceptable().length;
  button("all").firstChild.textContent = selection.length ? `Unselect ${selection.length}` : "Select all";
  button("skip").disabled = button("all").disabled = !current;
  button("undo").disabled = !undoable.length;
  button("why").disabled = !(hasContent && info.examples);
  button("similar").disabled = !(hasContent && info.pool?.size && (info.examples || info.kind !== "rows"));
  button("forget").hidden = !forgettable().length;
}

for (const button of document.querySelectorAll("[data-action]")) {
  button.onclick = () => {
    deck.focus();
    act(button.dataset.action);
  };
}
$("help").onclick = actions.help;
deck.onpick = (card, choice) => {
  choose([card], choice);
  document.activeElement.blur();
};
deck.onmove = showActions;
events.addEventListener("info", () => {
  showChoices();
  showActions();
});
