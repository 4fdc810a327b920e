// A host's own UI on the headless client. It reuses the element's tag and part names, so `Widget` can inspect it.

const root = document.querySelector("tidings-inbox");
const { TidingsClient } = await import(`${root.getAttribute("server")}/widget/client.js`);

async function fetchToken() {
  const response = await fetch("/token", { cache: "no-store" });
  if (response.status === 401) return null;
  if (!response.ok) throw new Error("the token source is unavailable");
  return (await response.json()).token;
}

function createPart(name, textContent) {
  return Object.assign(document.createElement("p"), { part: name, textContent });
}

const client = new TidingsClient({
  server: root.getAttribute("server"),
  token: root.getAttribute("token") ?? fetchToken,
  pollInterval: root.getAttribute("poll-interval") * 1000,
});
client.subscribe(({ status, count, items }) => {
  const bell = createPart("bell");
  bell.dataset.status = status;
  root.replaceChildren(bell, ...(count ? [createPart("badge", count)] : []), ...items.map(({ body }) => createPart("body", body)));
});
client.addEventListener("notification", ({ detail: item }) => dispatchEvent(new CustomEvent("tidings-notification", { detail: { item } })));
Object.assign(root, { client: client.start(), reset: client.reset });
Object.defineProperty(root, "token", { set: (token) => client.setToken(token) });
