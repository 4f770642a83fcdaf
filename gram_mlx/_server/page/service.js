// Calls to the service.

export const useToken = (token) => sessionStorage.setItem("token", token);

/** The token comes after the "#", which a browser never sends. It then leaves the address bar. */
function takeToken() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!given) return;
  useToken(given);
  history.replaceState(history.state, "", location.pathname);
}
takeToken();
addEventListener("hashchange", takeToken);

/** `status` is the response's, or 0 if there was none. */
const failure = (message, status) => Object.assign(new Error(message), { status });
const silence = () => Promise.reject(failure("The server does not answer. Start gram-mlx serve again.", 0));

/** The library's messages name Python's keywords, and whoever reads the page has run a command. */
export const inCommandWords = (message) =>
  message.replace(/`(\w+)="([^"`]*)"`/g, (_, name, value) => `--${name.replaceAll("_", "-")} ${value}`).replace(/`([\w -]+)`/g, "$1");

async function request(route, body) {
  const token = (sessionStorage.getItem("token") ?? "").replace(/[^ -~]/g, "?");
  const headers = { Authorization: `Bearer ${token}`, ...(body && { "Content-Type": "application/json" }) };
  const response = await fetch(route, { headers, ...(body && { method: "POST", body: JSON.stringify(body) }) }).catch(silence);
  if (response.ok) return response;
  if (response.status === 401) {
    throw failure("This page lacks the server's token. Open the whole address that gram-mlx serve printed.", 401);
  }
  const { detail } = await response.json().catch(() => ({}));
  throw failure(detail ? inCommandWords(detail) : `The server failed with status ${response.status}. Its terminal says why.`, response.status);
}

export const call = async (route, body) => (await request(route, body)).json().catch(silence);

const unused = new FinalizationRegistry((address) => URL.revokeObjectURL(address));

/** An address for what a route answers, since <img> and <a> cannot send the token. It lasts as
 * long as `owner`. */
export async function addressOf(route, owner) {
  const address = URL.createObjectURL(await (await request(route)).blob().catch(silence));
  unused.register(owner, address);
  return address;
}
