const findElement = (selector) => document.querySelector(selector);
const inboxes = document.querySelectorAll("tidings-inbox");
const emailFrame = findElement("iframe");
const RETRY_MS = 2000;
const SAVED_CHOICES = ["language", "theme"];
let snippets, retryTimer, emailTimer, emailKey;

// Comments, strings and keywords; split() puts the matches at the odd indexes.
const TOKENS = /((?:# |-- ).*|"[^"\n]*"|\b(?:from|import|SELECT|curl|True)\b)/;

function showCode() {
  const nodes = (snippets?.[findElement("[name=code]:checked").value] ?? "").split(TOKENS).map((text, index) => {
    const className = text[0] === '"' ? "string" : /^\w/.test(text) ? "keyword" : "comment";
    return index % 2 ? Object.assign(document.createElement("span"), { className, textContent: text }) : text;
  });
  findElement("code").replaceChildren(...nodes);
  findElement("#copy").textContent = "Copy";
}

// Resolves to the response's body, or to undefined after a failure.
async function sendPost(path) {
  let message = "The request failed. Check that Tidings is running.";
  let isOutage = true;
  try {
    const response = await fetch(path, { method: "POST" });
    const body = response.status === 204 ? {} : await response.json();
    if (response.ok) {
      findElement("#error").textContent = "";
      return body;
    }
    message = (response.status === 422 ? "The demo needs the presets marketplace and backoffice. " : "") + body.message;
    isOutage = response.status >= 500;
  } catch {
    // A network error, or a proxy's error page.
  }
  findElement("#error").textContent = message;
  // `start` is idempotent, and its success removes the message.
  clearTimeout(retryTimer);
  if (isOutage) retryTimer = setTimeout(startDemo, RETRY_MS);
}

async function startDemo() {
  const body = await sendPost("start");
  snippets ??= body;
  showCode();
}

const started = startDemo();

for (const button of document.querySelectorAll("[data-press]")) {
  button.onclick = async () => {
    await started;
    const body = await sendPost(`press/${button.dataset.press}`);
    if (!body) return;
    snippets = body;
    showCode();
    findElement("#pressed").textContent = button.querySelector("b").textContent;
  };
}

for (const inbox of inboxes) {
  const button = inbox.closest(".app").querySelector(".session");
  button.onclick = async () => {
    await sendPost(`${button.value}/${inbox.id}`);
    inbox.reset();
  };
  // The label follows the inbox, because another tab can sign out too.
  inbox.addEventListener("tidings-change", ({ detail: { status } }) => {
    if (status === "connecting") return;
    [button.value, button.textContent] = status === "unauthorized" ? ["sign-in", "Sign in"] : ["sign-out", "Sign out"];
  });
}

findElement("#copy").onclick = async ({ target }) => {
  try {
    await navigator.clipboard.writeText(findElement("code").textContent);
    target.textContent = "Copied";
  } catch {
    // Over plain HTTP, the Clipboard API exists only on localhost.
    getSelection().selectAllChildren(findElement("code"));
    target.textContent = "Selected";
  }
};

function applyChoice({ name, value }) {
  if (name === "code") showCode();
  if (name === "tenant") findElement("#office").setAttribute(name, value);
  if (name === "theme") document.documentElement.dataset.theme = value;
  if (!SAVED_CHOICES.includes(name)) return;
  for (const inbox of inboxes) inbox.setAttribute(name === "theme" ? name : "lang", value);
  // The URL survives a reload, and needs no storage permission.
  const url = new URL(location);
  url.searchParams.set(name, value);
  history.replaceState(history.state, "", url);
}

addEventListener("change", ({ target }) => applyChoice(target));
for (const name of SAVED_CHOICES) {
  const input = [...document.getElementsByName(name)].find(({ value }) => value === new URLSearchParams(location.search).get(name));
  if (input) applyChoice(Object.assign(input, { checked: true }));
}

findElement("#office").addEventListener("tidings-change", ({ detail: { tenants } }) => {
  for (const badge of document.querySelectorAll("[data-tenant]")) badge.textContent = tenants?.[badge.dataset.tenant] || "";
});

findElement("#seller").addEventListener("tidings-change", ({ detail: { status, version } }) => {
  const language = findElement("[name=language]:checked").value;
  const key = `${status} ${version} ${language}`;
  if (key === emailKey) return;
  emailKey = key;
  clearTimeout(emailTimer);
  if (status !== "live") return;
  const query = new URLSearchParams({ language, timezone: Intl.DateTimeFormat().resolvedOptions().timeZone });
  // replace() adds no history entry.
  emailTimer = setTimeout(() => emailFrame.contentWindow.location.replace(new URL(`email?${query}`, location)), 150);
});

emailFrame.onload = () =>
  emailFrame.contentDocument?.addEventListener("click", (event) => {
    const link = event.target.closest("a");
    event.preventDefault();
    if (link?.origin === location.origin) open(link.href, "_blank", "noopener");
    else if (link) findElement(".seller .route").textContent = `Your app would open ${link.pathname}`;
  });

// As in a single-page app, cancel the default navigation and route on the client.
addEventListener("tidings-navigate", (event) => {
  event.preventDefault();
  const { link, target } = event.detail;
  const destination = link ?? (target && [target.targetType, target.targetId ?? target.targetKey].join(" "));
  event.target.closest(".app").querySelector(".route").textContent = destination ? `Your app would open ${destination}` : "";
});

// Keep the panel open if the viewport has space for it beside the buttons.
const wideViewport = matchMedia("(min-width: 1180px)");
wideViewport.onchange = () => inboxes.forEach((inbox) => (inbox.open = inbox.toggleAttribute("persistent", wideViewport.matches)));
wideViewport.onchange();
