// The list or grid of examples that every view shows, with its cursor and its selection.
//
// A card is an example as the service sends it. The page adds `draft`, the tags being edited.

import { $, blobAddress, make, named, percent, rounded } from "./service.js";
import { info } from "./summary.js";

const list = $("cards");
const elements = new Map();
const selected = new Set();
let cursor = 0;

export const deck = {
  cards: [],
  /** Set by the controls: what a click on a chip does, and who hears of a new selection. */
  onpick: (card, label) => {},
  onmove: () => {},

  get current() {
    return this.cards[cursor];
  },
  get selection() {
    return this.cards.filter((card) => selected.has(card));
  },
  /** The cards that an answer goes to. */
  get targets() {
    return selected.size ? this.selection : this.cards.slice(cursor, cursor + 1);
  },

  /** Show these cards. One that is shown already keeps its element, and so its picture. */
  show(cards, at = cursor) {
    this.cards = cards;
    for (const [card, element] of elements) {
      if (cards.includes(card)) continue;
      for (const media of element.querySelectorAll("[src]")) URL.revokeObjectURL(media.src);
      element.remove();
      elements.delete(card);
      selected.delete(card);
    }
    cards.forEach((card, place) => {
      if (!elements.has(card)) elements.set(card, build(card));
      const element = elements.get(card);
      element.lastChild.replaceChildren(...chips(card).filter(Boolean));
      if (list.children[place] !== element) list.insertBefore(element, list.children[place]);
    });
    list.classList.toggle("pictures", cards.some((card) => card.media === "picture"));
    cursor = Math.max(0, Math.min(at, cards.length - 1));
    mark();
  },

  move(steps, byRows) {
    const columns = byRows ? getComputedStyle(list).gridTemplateColumns.split(" ").length : 1;
    if (this.cards[cursor + steps * columns]) cursor += steps * columns;
    mark();
    this.focus();
  },

  focus() {
    elements.get(this.current)?.focus({ preventScroll: true });
    elements.get(this.current)?.scrollIntoView({ block: "nearest" });
  },

  select(cards) {
    selected.clear();
    for (const card of cards) selected.add(card);
    mark();
  },

  toggle(card) {
    if (card && !selected.delete(card)) selected.add(card);
    mark();
  },

  /** Play or pause the current sound, or enlarge the current picture. */
  play() {
    const media = elements.get(this.current)?.querySelector("audio, img");
    if (media?.play) return media.paused ? media.play() : media.pause();
    if (!media) return;
    $("zoom").querySelector("img").src = media.src;
    $("zoom").showModal();
  },
};

/** A class, tags or numbers as text. */
export function spell(label) {
  const parts = [label].flat().map((part) => (info.task === "numbers" ? rounded(part) : String(part)));
  return parts.join(", ") || "no tags";
}

/** The example itself: a text, a row's cells, a picture or a sound. */
export function content({ id, example, media, address }) {
  if (typeof example === "string") return make("div.text", { dir: "auto" }, example);
  if (example && media) return make("div", {}, content({ id, media }), content({ example }));
  if (example) {
    const cell = ([name, value]) =>
      make(String(value).length > 60 ? "div.long" : "div", {},
        make("dt", {}, name), make("dd.text", { dir: "auto" }, String(value ?? "") || "–"));
    return make("dl.pairs", {}, Object.entries(example).map(cell));
  }
  if (!media) {
    const remedy = "The model does not keep this example. Serve it with the file or folder to see it here.";
    return make("div.faint", {}, info.kind === "vectors" ? "A vector" : remedy);
  }
  const element = media === "picture" ? make("img", { alt: "" }) : make("audio", { controls: true });
  Promise.resolve(address ?? blobAddress(`media?${new URLSearchParams({ id })}`)).then(
    (src) => (element.src = src),
    (error) => element.replaceWith(make("p.faint.small", {}, error.message)),
  );
  return element;
}

function build(card) {
  const onclick = (event) => {
    if (event.target.closest("audio, button") || String(getSelection())) return;
    const at = deck.cards.indexOf(card);
    const range = deck.cards.slice(Math.min(at, cursor), Math.max(at, cursor) + 1);
    cursor = at;
    if (event.shiftKey) deck.select([...selected, ...range]);
    else deck.toggle(card);
    deck.focus();
  };
  return make("li.card", { onclick, ondblclick: () => card.media === "picture" && deck.play() },
    make("input", { type: "checkbox", tabIndex: -1, ariaLabel: "Select" }),
    make("div.content", {}, content(card), make("div.source.path", {}, card.id ?? "It has no id, so it cannot be changed here.")),
    make("div.chips"));
}

function mark() {
  for (const [card, element] of elements) {
    element.classList.toggle("current", card === deck.current);
    element.tabIndex = card === deck.current ? 0 : -1;
    element.firstChild.checked = selected.has(card);
  }
  deck.onmove();
}

function chips(card) {
  const chip = (style, text, label, note) =>
    label === undefined
      ? make(`span.chip${style}`, {}, named(text))
      : make(`button.chip${style}`, { tabIndex: -1, onclick: () => deck.onpick(card, label) },
          named(text), note && make("small", {}, note));
  const { label, guess, draft, vote, probability, runner_up: second } = card;
  const votes = vote != null && make("span.faint.small", {}, `vote ${vote < 0 ? "−" : "+"}${Math.abs(vote).toFixed(3)}`);
  const disagrees = guess != null && (label == null || spell(guess) !== spell(label));
  const note = label != null ? "is likelier" : probability != null && percent(probability);
  if (info.task === "tags") {
    const own = (draft ?? label ?? guess ?? []).map(String);
    const style = draft ? ".good" : label ? "" : ".guess";
    const offered = (card.top ?? []).map(([tag]) => String(tag)).filter((tag) => !own.includes(tag));
    const changes = () => [
      ...guess.filter((tag) => !own.includes(String(tag))).map((tag) => `+ ${tag}`),
      ...own.filter((tag) => !guess.map(String).includes(tag)).map((tag) => `− ${tag}`),
    ];
    return [
      votes,
      ...own.map((tag) => chip(style, tag, tag)),
      !own.length && (draft ?? label ?? guess) && chip(style, "no tags"),
      ...(label == null ? offered.slice(0, 2).map((tag) => chip(".other", `+ ${tag}`, tag)) : []),
      !draft && label != null && disagrees && chip(".guess", changes().join(", "), guess, note),
    ];
  }
  return [
    votes,
    label != null && chip(card.changed ? ".good" : "", spell(label)),
    disagrees && chip(".guess", spell(guess), guess, note),
    label == null && second != null && probability < 0.9 && chip(".other", spell(second), second),
  ];
}
