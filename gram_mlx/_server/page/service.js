// Calls to the service, and the few helpers that every part of the page uses.

// The token comes after the "#", which a browser never sends. It then leaves the address bar.
const given = new URLSearchParams(location.hash.slice(1)).get("token");
if (given) {
  sessionStorage.setItem("token", given);
  history.replaceState(null, "", location.pathname);
}
addEventListener("hashchange", () => location.reload());

export async function request(route, body) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem("token")}` };
  const options = body && { method: "POST", body: JSON.stringify(body) };
  if (body) headers["Content-Type"] = "application/json";
  const response = await fetch(route, { headers, ...options }).catch(() => {
    throw new Error("The server does not answer. Start gram-mlx serve again, and open the address that it prints.");
  });
  if (response.status === 401) {
    throw new Error("This page lacks the server's token. Open the whole address that gram-mlx serve printed.");
  }
  if (!response.ok) {
    const { detail } = await response.json().catch(() => ({}));
    throw new Error(detail ?? `The server failed with status ${response.status}. Its terminal says why.`);
  }
  return response;
}

export const call = async (route, body) => (await request(route, body)).json();

/** An address for what a route answers, since <img> and <a> cannot send the token. */
export const blobAddress = async (route) => URL.createObjectURL(await (await request(route)).blob());

export const $ = (id) => document.getElementById(id);

/** Make an element from "tag.class.class". Strings become text nodes, and so never markup. */
export function make(name, properties, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

/** A class's or a column's name. A long one breaks after its underscores and slashes. */
export const named = (name) =>
  make("bdi", {}, String(name).split(/(?<=[_/])/).flatMap((part) => [part, make("wbr")]));

export function bar(share) {
  const filled = make("div");
  filled.style.width = `${100 * Math.min(1, Math.max(0, share))}%`;
  return make("div.bar", {}, filled);
}

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(100 * share)}%`;
export const rounded = (number) => String(Number(number.toPrecision(Math.abs(number) < 1e4 ? 4 : 7)));

let toastTimer;
export function toast(message) {
  $("toast").textContent = message;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").textContent = ""), 2500);
}

/** Show an error until the next answer. With no argument, clear it. */
export function problem(error) {
  $("problem").hidden = !error;
  $("problem").textContent = error?.message ?? "";
  if (error) $("problem").scrollIntoView({ block: "nearest" });
}
addEventListener("unhandledrejection", (event) => problem(event.reason));
