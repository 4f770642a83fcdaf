// Draws the view's examples, as a list or a grid, with their cursor and their selection.

import { answer, proposalFor, suggestionFor, tagsOf } from "./answers.js";
import { $, chance, fill, make, named } from "./dom.js";
import { addressOf } from "./service.js";
import { draw, hasOdds, onDraw, shown, spell, spellInterval, state, targets } from "./state.js";

const list = $("cards");

/** Give the keys to the cards. */
export const focusCards = () => list.focus({ preventScroll: true });
export const scrollToCursor = () => list.querySelector(".current")?.scrollIntoView({ block: "nearest" });

export function move(steps, byRows) {
  const columns = byRows ? getComputedStyle(list).gridTemplateColumns.split(" ").length : 1;
  state.view.cursor = shown()[state.view.place + steps * columns]?.id ?? state.view.cursor;
}

export function toggle(id) {
  if (!state.view.selected.delete(id)) state.view.selected.add(id);
}

/** Play or pause the current sound, or enlarge the current picture. */
export function play() {
  const media = list.querySelector(".current :is(audio, img)[src]");
  if (media?.play) return void (media.paused ? media.play().catch(() => {}) : media.pause());
  if (!media) return;
  $("zoom").querySelector("img").src = media.src;
  $("zoom").showModal();
}

/** The example itself: a text, a row's cells, a picture or a sound. */
export function content({ id, example, media, address }) {
  if (typeof example === "string") return make("div.text", { dir: "auto" }, example);
  if (example && media) return make("div", {}, content({ id, media }), content({ example }));
  if (example) {
    const cell = ([name, value]) =>
      make(value.length > 60 ? "div.long" : "div", {}, make("dt", {}, name), make("dd.text", { dir: "auto" }, value || "–"));
    return make("dl.pairs", {}, Object.entries(example).map(cell));
  }
  if (!media) {
    const remedy = "The model does not keep this example. Serve it with the file or folder to see it here.";
    return make("div.faint", {}, state.info.kind === "vectors" ? "A vector" : remedy);
  }
  const element = media === "picture" ? make("img", { alt: "" }) : make("audio", { controls: true, tabIndex: -1 });
  const load = () => Promise.resolve(address ?? addressOf(`media?${new URLSearchParams({ id })}`, element)).then(
    (src) => (element.src = src),
    (error) => (error.status === 422
      ? element.replaceWith(make("p.faint.small", {}, "Its file has moved or changed."))
      : element.isConnected && setTimeout(load, 2000)),
  );
  load();
  return element;
}

// One sound plays at a time, and an answer is about the one that was played.
addEventListener("play", ({ target }) => {
  for (const other of document.querySelectorAll("audio")) if (other !== target) other.pause();
}, true);
for (const type of ["play", "focusin"]) {
  list.addEventListener(type, ({ target }) => {
    if (!target.matches("audio")) return;
    state.view.cursor = target.closest(".card").dataset.id;
    setTimeout(focusCards); // A player that has the focus swallows the keys.
    draw();
  }, true);
}

function build(card) {
  const onclick = (event) => {
    if (event.target.closest("audio, button") || (String(getSelection()) && !event.shiftKey)) return;
    const { view } = state, ids = shown().map((each) => each.id), ends = [ids.indexOf(card.id), view.place];
    if (event.shiftKey) for (const id of ids.slice(Math.min(...ends), Math.max(...ends) + 1)) view.selected.add(id);
    else toggle(card.id);
    view.cursor = card.id;
    focusCards();
    draw();
  };
  const ondblclick = (event) => card.media === "picture" && !event.target.closest("button") && play();
  const source = card.source ?? card.id, title = [...new Set([source, card.id])].join("\n");
  const element = make("li.card", { onclick, ondblclick },
    make("input", { type: "checkbox", tabIndex: -1, ariaLabel: "Select" }),
    make("div.content", {}, content(card), make("div.source.path", { title }, source.split("/").slice(-2).join("/"))),
    make("div.chips"));
  element.dataset.id = card.id;
  return element;
}

/** Each chip has a `text` and a `style`, and perhaps a `note` and the `choice` that a click makes. */
function chipsOf(card, isTarget) {
  const { info, view, typed, problem } = state, { label, vote, probability } = card;
  const suggestion = suggestionFor(card), chips = [];
  const add = (style, text, choice, note) => chips.push({ style, text, choice, note });
  const own = card.isPending ? "pending" : view.answered.has(card.id) ? "good" : "given";
  if (vote != null) add("note", `vote ${vote < 0 ? "−" : "+"}${Math.abs(vote).toFixed(3)}`);
  if (problem?.ids?.includes(card.id)) add("bad", "not saved");

  if (info.task === "tags") {
    const isTyping = isTarget && Boolean(typed.trim()), isDraft = isTyping || view.drafts.has(card.id);
    const tags = isTyping ? proposalFor(card) : tagsOf(card), style = isDraft ? "pending" : label ? own : "guess";
    for (const tag of tags) add(style, tag, tag);
    if (!tags.length && (isDraft || (label ?? card.guess))) add(style, "no tags");
    const offered = label ? [] : card.top.filter(([tag]) => !tags.includes(tag));
    for (const [tag] of offered.slice(0, 2)) add("other", `+ ${tag}`, tag);
    if (isDraft) add("note", "Enter saves");
    else if (label && suggestion) {
      const lacking = (some, others, sign) => some.filter((tag) => !others.includes(tag)).map((tag) => `${sign} ${tag}`);
      add("guess", [...lacking(suggestion, label, "+"), ...lacking(label, suggestion, "−")].join(", "), suggestion, "is likelier");
    }
  } else {
    if (label !== null) add(own, spell(label));
    const range = card.interval && spellInterval(card.interval);
    const note = label !== null ? "is likelier" : probability != null && hasOdds() ? chance(probability) : range;
    if (suggestion !== null) add("guess", spell(suggestion), suggestion, note);
    const second = card.top[1]?.[0];
    if (label === null && second !== undefined && probability < 0.9) add("other", second, second);
  }
  if (label === null && card.unsure) add("note", "unsure");
  if (card.isPending) add("note", "saving…");
  return chips;
}

function buildChip(id, { style, text, choice, note }) {
  if (choice === undefined) return make(`span.chip.${style}`, {}, named(text));
  // The second click of a double click would land on the card that has taken this one's place.
  const onclick = (event) => event.detail < 2 && answer(choice, shown().filter((card) => card.id === id));
  return make(`button.chip.${style}`, { tabIndex: -1, onclick }, named(text), note && make("small", {}, note));
}

onDraw(() => {
  const { view } = state, cards = shown(), aimed = new Set(view ? targets().map((card) => card.id) : []);
  const firsts = new Set(cards.filter((card, at) => at && card.group !== cards[at - 1].group));
  list.classList.toggle("pictures", cards.some((card) => card.media === "picture" && !card.example));
  list.dataset.version = view?.drawn ?? 0;
  fill(list, cards, (card) => [card.id, card.key, card.at_hand], build, (element, card) => {
    element.classList.toggle("current", card.id === view.cursor);
    element.classList.toggle("first", firsts.has(card));
    element.ariaCurrent = card.id === view.cursor;
    element.firstChild.checked = view.selected.has(card.id);
    fill(element.lastChild, chipsOf(card, aimed.has(card.id)), (chip) => chip, (chip) => buildChip(card.id, chip));
  });
});
