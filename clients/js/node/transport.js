// HTTP with retries. Every request to the producer API is idempotent.
// Not fetch(), which resolves an id such as ".." as a dot segment and would then call another route.

import http from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";

import { InvalidError, NotFoundError, RefusedError, UnavailableError } from "./errors.js";
import { resolveSetting, validateObject } from "./validation.js";

const INITIAL_BACKOFF_MS = 200;
const PRINTABLE_ASCII = /^[ -~]+$/;
const RETRYABLE_STATUSES = [408, 429, 500, 502, 503, 504];

export class Transport {
  #url;
  #headers;
  #options;

  constructor(options) {
    validateObject(options, "options", ["url", "apiKey", "timeoutMs", "retries", "maxBackoffMs", "agent"]);
    const { timeoutMs = 10_000, retries = 4, maxBackoffMs = 5000, agent } = options;
    const url = URL.parse(resolveSetting(options.url, "url", "TIDINGS_URL"));
    const apiKey = resolveSetting(options.apiKey, "apiKey", "TIDINGS_API_KEY").trim();
    if (!["http:", "https:"].includes(url?.protocol) || url.username || url.password || url.search) {
      throw new InvalidError("url: must have the form https://host or http://host:port/prefix");
    }
    if (!PRINTABLE_ASCII.test(apiKey)) throw new InvalidError("apiKey: must be printable ASCII");
    for (const [name, value, minimum] of [["timeoutMs", timeoutMs, 1], ["retries", retries, 0], ["maxBackoffMs", maxBackoffMs, 0]]) {
      if (!Number.isSafeInteger(value) || value < minimum) throw new InvalidError(`${name}: must be an integer of at least ${minimum}`);
    }
    this.#url = url;
    this.#headers = { Authorization: `Bearer ${apiKey}`, "Content-Type": "application/json" };
    this.#options = { timeoutMs, retries, maxBackoffMs, agent };
  }

  // Resolves to the response's JSON object, or to undefined for a 204.
  async sendRequest(method, path, body, { extraTimeoutMs = 0, locale } = {}) {
    if (locale && !PRINTABLE_ASCII.test(locale)) throw new InvalidError("locale: must be printable ASCII");
    // node:http adds no Content-Length to a DELETE.
    const headers = { ...this.#headers, "Content-Length": Buffer.byteLength(body ?? ""), ...(locale && { "Accept-Language": locale }) };
    const { timeoutMs, retries, maxBackoffMs } = this.#options;
    for (let attempt = 0; ; attempt++) {
      const { response, content, cause } = await this.#sendOnce(method, path, body, headers, timeoutMs + extraTimeoutMs);
      if (response && !RETRYABLE_STATUSES.includes(response.statusCode)) return parseResponse(response.statusCode, content);
      if (attempt === retries) {
        const failure = response ? `HTTP ${response.statusCode}` : cause.message || cause.code;
        throw new UnavailableError(`Tidings is unavailable (${failure}; attempts: ${attempt + 1})`, { cause });
      }
      const backoffMs = INITIAL_BACKOFF_MS * 2 ** attempt * (0.5 + Math.random() / 2);
      await setTimeout(Math.min(Math.max(backoffMs, parseRetryAfter(response?.headers["retry-after"])), maxBackoffMs));
    }
  }

  // node:http does not follow redirects, so the API key is sent only to the configured host.
  #sendOnce(method, path, body, headers, timeoutMs) {
    const { promise, resolve } = Promise.withResolvers();
    const handleError = (cause) => resolve({ cause });
    const request = (this.#url.protocol === "https:" ? https : http).request(this.#url, {
      method,
      path: `${this.#url.pathname.replace(/\/+$/, "")}/api/v1${path}`,
      headers,
      agent: this.#options.agent,
      timeout: timeoutMs,
    });
    request.on("timeout", () => request.destroy(new Error(`no response within ${timeoutMs} ms`)));
    request.on("error", handleError);
    request.on("response", (response) => text(response).then((content) => resolve({ response, content }), handleError));
    request.end(body);
    return promise;
  }
}

// Returns the delay in milliseconds for either form of Retry-After, or 0 if `value` is absent or malformed.
function parseRetryAfter(value) {
  return (/^\d+$/.test(value) ? value * 1000 : Date.parse(value) - Date.now()) || 0;
}

function parseJson(content) {
  try {
    return JSON.parse(content);
  } catch {
    return undefined;
  }
}

function parseResponse(status, content) {
  if (status === 204) return undefined;
  const payload = parseJson(content);
  if (!payload || typeof payload !== "object" || Array.isArray(payload)) {
    throw new RefusedError(`HTTP ${status}: the response is not from Tidings; check url`, status);
  }
  if (status === 200 || status === 202) return payload;
  const message = String(payload.message ?? "");
  const errors = payload.errors ?? {};
  const details = Object.entries(errors).flatMap(([field, messages]) => [messages].flat().map((detail) => `${field}: ${detail}`));
  const summary = [message, ...details.filter((detail) => !message.includes(detail))].join("; ");
  throw new (status === 404 ? NotFoundError : RefusedError)(`HTTP ${status}: ${summary}`, status, errors);
}
