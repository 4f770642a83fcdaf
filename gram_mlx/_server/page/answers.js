// From a key, a click or typing to an answer; and from an answer to the server and back.

import { count } from "./dom.js";
import { call } from "./service.js";
import { asLabel, draw, isClass, isSame, refresh, remember, report, shown, spell, state, targets } from "./state.js";

/** The classes and tags that the person has made up, and that are not saved yet. Any other name
 * must still exist when its answer arrives, or a stale card could bring a class back. */
const coined = new Set();
const namesIn = (answers) => (state.info.task === "numbers" ? [] : answers.flatMap((each) => each.label ?? []));

export const classes = () =>
  [...new Set([...Object.keys(state.info.counts), ...state.pending.flatMap((each) => namesIn(each.answers))])];

// What is typed

/** The names in the box: one class, or tags with commas between them. */
function typedNames() {
  const text = state.typed.trim(), isList = state.info.task === "tags" && !isClass(text);
  return (isList ? text.split(",") : [text]).map((name) => name.trim().normalize());
}

/** A name as the model has it, if it differs only in capitals. */
const asKnown = (typed) =>
  classes().includes(typed) ? typed : classes().find((name) => name.toLowerCase() === typed.toLowerCase()) ?? typed;

/** What the last name in the box could mean. First comes that very name, and never a longer one. */
export function completions() {
  const typed = typedNames().at(-1), where = (name) => name.toLowerCase().indexOf(typed.toLowerCase());
  if (!typed || state.info.task === "numbers") return [];
  const longer = classes().filter((name) => where(name) >= 0).sort((a, b) => where(a) - where(b));
  return [...new Set([asKnown(typed), ...longer.slice(0, 30), typed])];
}

function typedNumbers() {
  const parts = state.typed.trim().replaceAll("−", "-").split(/,?[\s;]+/), names = state.info.target_names;
  const isNumber = (part) => /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(part) && Number.isFinite(Number(part));
  if (parts.every(isNumber) && parts.length === (names ?? parts).length) return parts.map(Number);
  const between = names?.length > 1 ? ", and a space between them" : "";
  throw new Error(`Type ${names?.join(", ") ?? "the number"} with a point for decimals${between}, as in 1250.5.`);
}

/** The names that the box gives: those that are complete, and the highlighted completion. */
const typedChoice = () => [...typedNames().slice(0, -1).map(asKnown), completions()[state.highlighted]].filter(Boolean);

// The answer

export const tagsOf = (card) => state.view.drafts.get(card.id) ?? card.label ?? card.guess ?? [];

/** The model's own suggestion for a card, if it has one that still holds. */
export function suggestionFor({ label, guess, likelier }) {
  const found = label === null ? guess : likelier;
  const exists = found != null && (state.info.task === "numbers" || [found].flat().every(isClass));
  return exists && !isSame(found, label) ? found : null;
}

/** What Accept would save for a card, or null: what is typed, or else what the card shows. The
 * cards and the button are drawn from this too. It throws if what is typed is no label. */
export function proposalFor(card) {
  const { task } = state.info;
  if (!state.typed.trim()) return state.view.drafts.get(card.id) ?? suggestionFor(card);
  if (task === "numbers") return typedNumbers();
  return task === "classes" ? typedChoice()[0] : [...new Set([...tagsOf(card), ...typedChoice()])].sort();
}

/** Every key, click and Enter that gives a label ends here. Returns whether it had any effect.
 *
 * `choice` is a whole label, or one tag to switch on or off. With none, it is Accept. */
export function answer(choice, cards = targets()) {
  const { info, view } = state, isTyping = Boolean(state.typed.trim());
  const isTag = info.task === "tags" && typeof choice === "string";
  const labels = cards.map((card) => choice ?? proposalFor(card));
  if (!labels.some((label) => label !== null)) return false;
  for (const name of isTyping ? [...typedChoice(), ...completions()] : []) {
    if (!isClass(name)) coined.add(name);
  }
  if (isTag) {
    const isOn = !isTyping && cards.every((card) => tagsOf(card).includes(choice));
    const added = [...(isTyping ? typedNames().slice(0, -1).map(asKnown) : []), ...(isOn ? [] : [choice])].filter(Boolean);
    for (const card of cards) {
      view.drafts.set(card.id, [...new Set([...tagsOf(card).filter((tag) => tag !== choice), ...added])].sort());
    }
  } else {
    give(cards.map((card, at) => ({ ...card, given: labels[at] })).filter((card) => card.given !== null));
  }
  Object.assign(state, { typed: "", highlighted: 0 });
  draw();
  return true;
}

export function clearTags() {
  for (const card of targets()) state.view.drafts.set(card.id, []);
}

export function forget() {
  const cards = targets().filter((card) => card.label !== null);
  const question = `Forget ${count(cards.length, "example")}? This cannot be undone.`;
  if (!cards.every((card) => card.in_pool) && !confirm(question)) return;
  give(cards.map((card) => ({ ...card, given: null })));
}

export function skip() {
  const { view } = state, cards = targets(), ids = cards.map((card) => card.id);
  moveOn(ids);
  if (!view.skipped) return;
  for (const id of ids) view.skipped.add(id);
  const undo = () => {
    for (const id of ids) view.skipped.delete(id);
    bringBack(view, ids);
  };
  state.undoable.push({ what: `skipping ${subject(cards)}`, undo });
  view.reload();
}

/** Send each card's `given` label, or null to forget it. */
function give(cards) {
  const { view } = state, ids = cards.map((card) => card.id);
  const answers = cards.map(({ id, key, label, given }) => ({ id, key, was: label, label: given }));
  const newClasses = namesIn(answers).filter((name) => coined.has(name));
  const step = { what: described(cards, answers), answers, newClasses };
  if (!state.problem?.ids || state.problem.ids.some((id) => ids.includes(id))) state.problem = null;
  moveOn(ids);
  for (const id of ids) {
    view.drafts.delete(id);
    view.answered.add(id);
  }

  const inverse = { what: `undoing ${step.what}`, answers: answers.map((each) => ({ ...each, was: each.label, label: each.was })) };
  const record = {
    what: step.what,
    undo() {
      bringBack(view, ids);
      return send(inverse);
    },
  };
  const canUndo = cards.every((card) => card.in_pool || card.given !== null);
  state.undoable = canUndo ? [...state.undoable, record] : [];
  send(step).then(
    (saved) => {
      // The model may spell a name otherwise, as 1 for 1.0. Undo must expect what it holds.
      for (const each of inverse.answers) each.was = saved.labels.get(each.id) ?? null;
      inverse.newClasses = saved.removed_classes;
      state.status = `Saved: ${described(cards, inverse.answers.map((each) => ({ label: each.was })))}.`;
    },
    (error) => {
      inverse.isNeedless = true;
      state.undoable = state.undoable.filter((each) => each !== record);
      for (const card of cards) {
        if (state.info.task === "tags" && card.given && error.status !== 409) view.drafts.set(card.id, card.given);
      }
      report({ message: `Not saved: ${step.what}. ${error.message}` }, ids);
    },
  ).then(draw);
}

export const nextUndo = () => state.undoable.findLast((each) => !each.isUndoing);

/** An undo that fails stays next in line, unless the model has changed so that it never can work. */
export async function undo() {
  const record = nextUndo();
  if (!record) return;
  record.isUndoing = true;
  state.problem = null;
  try {
    await record.undo();
    state.status = `Undid: ${record.what}.`;
  } catch (error) {
    record.isUndoing = [409, 422].includes(error.status);
    report({ message: `Not undone: ${record.what}. ${error.message}` });
  }
  state.undoable = state.undoable.filter((each) => each !== record || !each.isUndoing);
  draw();
}

/** Rename a class or a tag, and return the name that it has then. Joining it to another is asked. */
export async function rename(old, name) {
  const change = (body) => send({ what: `${old} as ${name}`, answers: [], route: "rename", body });
  let result = await change({ old, new: name });
  if (result.applied) {
    const back = { what: `${result.name} as ${old}`, answers: [], route: "rename", body: { old: result.name, new: old } };
    const undo = async () => {
      if (!(await send(back)).applied) throw Object.assign(new Error(`There is another ${old} now.`), { status: 409 });
    };
    state.undoable.push({ what: `renaming ${old} to ${result.name}`, undo });
  } else {
    if (!confirm(`Join ${old} into ${result.name}? This cannot be undone.`)) return null;
    result = await change({ old, new: result.name, join: true });
    state.undoable = [];
  }
  Object.assign(state, { status: `Saved: ${old} is now ${result.name}.`, problem: null });
  return result.name;
}

/** Give classes these descriptions, by name. Null removes them. */
export async function describe(classes, what) {
  const before = Object.fromEntries(Object.keys(classes).map((name) => [name, state.info.descriptions?.[name] ?? null]));
  const change = (classes) => send({ what, answers: [], route: "describe", body: { classes } });
  await change(classes);
  state.undoable.push({ what, undo: () => change(before) });
  Object.assign(state, { status: `Saved: ${what}.`, problem: null });
  draw();
}

// Sending

let queue = Promise.resolve();

/** Changes are sent one at a time, in order. Each shows as pending until it has been answered. */
function send(step) {
  state.pending.push(step);
  const result = queue.then(async () => {
    try {
      return step.route ? await call(step.route, step.body) : await sendAnswers(step);
    } finally {
      state.pending = state.pending.filter((each) => each !== step);
      state.view.version = 0;
    }
  });
  // The next step starts after this one's caller has heard of it, since an undo depends on that.
  queue = result.catch(() => {}).then(() => void refresh());
  draw();
  return result;
}

async function sendAnswers({ answers, newClasses = [], isNeedless }) {
  if (isNeedless) return null;
  const saved = await call("answer", { answers, new_classes: newClasses });
  remember(saved, answers.map((each) => each.id));
  for (const name of newClasses) coined.delete(name);
  return { ...saved, labels: new Map(saved.examples.map((card) => [card.id, asLabel(card.label)])) };
}
addEventListener("beforeunload", (event) => state.pending.length && event.preventDefault());

// Keeping the person's place

/** Put the cursor on the next card that is not among these. */
function moveOn(ids) {
  const { view } = state, all = shown().map((card) => card.id);
  const from = view.skipped ? all.indexOf(ids[0]) : all.indexOf(ids.at(-1));
  view.cursor = all.slice(from).find((id) => !ids.includes(id)) ?? view.cursor;
  for (const id of ids) view.selected.delete(id);
}

function bringBack(view, ids) {
  const has = (id) => view.items.some((item) => item.id === id);
  const back = ids.filter((id) => view.skipped || !has(id));
  view.items = [...back.map((id) => ({ id })), ...view.items.filter((item) => !back.includes(item.id))];
  view.selected.clear();
  view.cursor = ids[0];
}

function subject(cards) {
  const [{ example, source, id }] = cards;
  if (cards.length > 1) return count(cards.length, "example");
  if (typeof example !== "string") return source ?? id;
  return `“${[...example].slice(0, 40).join("")}${[...example].length > 40 ? "…" : ""}”`;
}

function described(cards, answers) {
  const [{ label }] = answers;
  if (label === null) return `forgetting ${subject(cards)}`;
  return subject(cards) + (answers.every((each) => isSame(each.label, label)) ? ` as ${spell(label)}` : "");
}
