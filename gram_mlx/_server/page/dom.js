// Making elements, and writing numbers.

export const $ = (id) => document.getElementById(id);

/** Make an element from "tag.class.class". Strings become text nodes, and so never markup. */
export function make(name, properties, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

/** Give `parent` a child for each item. A child whose key stays is kept, with its focus, its
 * picture and any click that is under way. */
export function fill(parent, items, keyOf, build, update) {
  const old = new Map([...parent.children].map((child) => [child.key, child]));
  const children = items.map((item) => {
    const key = JSON.stringify(keyOf(item)), child = old.get(key) ?? Object.assign(build(item), { key });
    old.delete(key);
    update?.(child, item);
    return child;
  });
  for (const child of old.values()) child.remove();
  children.forEach((child, at) => parent.children[at] === child || parent.insertBefore(child, parent.children[at]));
}

/** Set a text, and hide its element if there is none. A screen reader hears only of a change. */
export function say(element, text) {
  element.hidden = !text;
  if (element.textContent !== (text || "")) element.textContent = text || "";
}

/** A class's or a column's name. A long one breaks after its underscores and slashes. */
export const named = (name) =>
  make("bdi", {}, String(name).split(/(?<=[_/])/).flatMap((part) => [part, make("wbr")]));

export function bar(share) {
  const filled = make("div");
  filled.style.width = `${100 * Math.min(1, Math.max(0, share))}%`;
  return make("div.bar", {}, filled);
}

export const grouped = (number) => number.toLocaleString("en");
export const count = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(100 * share)}%`;
/** A probability. No guess is certain, so it is never rounded up to 100%. */
export const chance = (share) => percent(Math.min(share, 0.99));
export const rounded = (number) => Number(number.toPrecision(Math.abs(number) < 1e3 ? 4 : 7));
