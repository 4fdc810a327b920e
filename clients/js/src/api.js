// One HTTP request to the inbox API of a recipient kind.

export const PATHS = {
  user: "/api/notifications",
  account: "/api/admin/notifications",
  personal_customer: "/api/c/v1/notifications",
};

export const TIMEOUT_MS = 15000;

export const createError = (message, status, code) => Object.assign(new Error(`Tidings: ${message}`), { status, code });

// For promises whose rejection is reported elsewhere, such as in `state.error`.
export const ignoreError = () => {};

// The keys of `data` and `tenants` are the host's, and those of `channels` are channel names, so they are not renamed.
function renameKeys(value, rename, parentKey) {
  if (Array.isArray(value)) return value.map((element) => renameKeys(element, rename));
  if (!value || Object.getPrototypeOf(value) !== Object.prototype || parentKey === "data" || parentKey === "tenants") return value;
  const isChannelMap = parentKey === "channels";
  return Object.fromEntries(
    Object.entries(value).map(([key, child]) => [isChannelMap ? key : rename(key), renameKeys(child, rename, !isChannelMap && key)]),
  );
}

const toCamelCase = (key) => key.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
const toSnakeCase = (key) => key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);

// Callers use camelCase for all three APIs.
export const parseJson = (text) => renameKeys(JSON.parse(text), toCamelCase);

// Resolves to {data} or {error}, plus `recipient` ("kind:id") if the token's signature and claims are valid.
// `method` defaults to GET without a body, else to the HTTP method that this kind's API uses for writes.
export async function sendRequest({ server, locale }, kind, token, path, { query = {}, body, method } = {}) {
  const isUser = kind === "user";
  const convertCase = (fields) => (isUser ? fields : renameKeys(fields, toSnakeCase));
  const search = new URLSearchParams(Object.entries(convertCase(query)).filter(([, value]) => value != null));
  const response = await fetch(`${server}${PATHS[kind]}${path}?${search}`, {
    method: method ?? (body ? (isUser ? "POST" : "PUT") : "GET"),
    headers: {
      Authorization: `Bearer ${token}`,
      ...(locale && { "Accept-Language": locale }),
      ...(body && { "Content-Type": "application/json" }),
    },
    body: body && JSON.stringify(convertCase(body)),
    // A write must complete even if a link unloads the page.
    keepalive: !!(body || method),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  const { ok, status } = response;
  const text = await response.text();
  const recipient = response.headers.get("Tidings-Recipient");
  if (ok) return { recipient, data: text && parseJson(text) };
  const isDisabled = status === 403 && recipient?.startsWith(`${kind}:`);
  return { recipient, error: createError(`${status} ${text}`, status, isDisabled ? "disabled" : undefined) };
}
