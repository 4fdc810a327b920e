// The HTTP client for the producer API. Request and response fields keep the API's snake_case names.

import { InvalidError, UnavailableError } from "./errors.js";
import { prepareEvents } from "./event.js";
import { Transport } from "./transport.js";
import {
  mapOptional, serializeJson, validateArray, validateId, validateItems, validateObject, validatePair, validateRecipient,
} from "./validation.js";

const MAX_BATCH_SIZE = 1000;
const MAX_REQUEST_BYTES = 4 * 1024 * 1024;
// A revocation blocks for the issuer's clock skew: at most the default TIDINGS_JWT_LEEWAY plus one second.
const MAX_REVOCATION_MS = 11_000;
// Erasure takes time in proportion to the stored data, and sends nothing until it has finished.
const MAX_ERASURE_MS = 600_000;
const LIST_FILTERS = [
  "tenant", "category", "type", "priority", "is_read", "archived", "snoozed", "ref", "page", "page_size", "cursor", "locale", "timezone",
];

export class Client {
  #transport;

  constructor(options = {}) {
    this.#transport = new Transport(options);
  }

  async publish(event) {
    return (await this.publishMany([event]))[0];
  }

  async publishMany(events) {
    const prepared = prepareEvents(events);
    if (!prepared.length) return [];
    const body = prepared.length === 1 ? prepared[0].json : `[${prepared.map(({ json }) => json)}]`;
    if (prepared.length > MAX_BATCH_SIZE || Buffer.byteLength(body) > MAX_REQUEST_BYTES) {
      throw new InvalidError("events: a request is limited to 1,000 events and 4 MiB");
    }
    const eventIds = prepared.map(({ eventId }) => eventId);
    try {
      await this.#transport.sendRequest("POST", "/events", body);
    } catch (error) {
      if (error instanceof UnavailableError) error.eventIds = eventIds;
      throw error;
    }
    return eventIds;
  }

  async getTrace(eventId) {
    const pages = await Array.fromAsync(this.#iteratePages(buildEventPath(eventId)));
    const { next_cursor, ...trace } = pages.at(-1);
    return { ...trace, recipients: pages.flatMap((page) => page.recipients) };
  }

  async cancel(eventId) {
    return this.#sendRequest("DELETE", buildEventPath(eventId));
  }

  async replay(eventId) {
    return (await this.#sendRequest("POST", `${buildEventPath(eventId)}/replay`)).replayed;
  }

  async withdraw(ref, filter = {}) {
    return this.#updateReference(ref, "withdraw", filter);
  }

  async markRead(ref, filter = {}) {
    return this.#updateReference(ref, "read", filter);
  }

  async listNotifications(recipient, filters = {}) {
    const { locale, ref, tenant, ...parameters } = validateObject(filters, "filters", LIST_FILTERS);
    const { type, id } = mapOptional(ref, validateRef, "ref") ?? {};
    const query = buildQuery({ ...parameters, tenant: validateTenant(tenant), ref_type: type, ref_id: id });
    return this.#sendRequest("GET", `${buildRecipientPath(recipient)}/notifications${query}`, undefined, { locale });
  }

  async deleteNotification(recipient, notificationId) {
    await this.#sendRequest("DELETE", buildRecipientPath(recipient) + buildPath("notifications", validateId(notificationId, "notificationId")));
  }

  async getUnreadCounts(recipients, options = {}) {
    const tenant = validateTenant(validateObject(options, "options", ["tenant"]).tenant);
    const counts = [];
    for (const batch of splitIntoBatches(mapEntries(recipients, "recipients", validateRecipient))) {
      counts.push(...(await this.#sendRequest("POST", "/unread-counts", { recipients: batch, tenant })).counts);
    }
    return counts;
  }

  async getPreferences(recipient, options = {}) {
    return this.#sendRequest("GET", buildPreferencesPath(recipient, options), undefined, { locale: options.locale });
  }

  async updatePreferences(recipient, changes, options = {}) {
    let { muted_categories, muted_types } = validateObject(changes, "changes");
    // The server empties these two lists if they are omitted.
    if (!muted_categories || !muted_types) {
      const stored = await this.getPreferences(recipient, options);
      muted_categories ??= stored.muted_categories;
      muted_types ??= stored.muted_types;
    }
    const body = { ...changes, muted_categories, muted_types };
    return this.#sendRequest("PUT", buildPreferencesPath(recipient, options), body, { locale: options.locale });
  }

  async getRecipient(recipient) {
    return this.#sendRequest("GET", buildRecipientPath(recipient));
  }

  async listGroups(recipient) {
    return this.#listMemberships(`${buildRecipientPath(recipient)}/groups`);
  }

  async listMembers(group) {
    return this.#listMemberships(`${buildGroupPath(group)}/members`);
  }

  async putRecipients(entries) {
    await this.#sendBatches("PUT", "/recipients", mapEntries(entries, "entries", (entry, field) => ({ ...entry, ...validateRecipient(entry, field) })));
  }

  async putGroups(entries) {
    await this.#sendBatches("PUT", "/groups", mapEntries(entries, "entries", (entry, field) => ({ ...entry, ...validatePair(entry, field) })));
  }

  async putResources(entries) {
    await this.#sendBatches("PUT", "/resources", mapEntries(entries, "entries", (entry, field) => ({ ...entry, ...validateRef(entry, field) })));
  }

  async deleteRecipients(keys) {
    await this.#sendBatches("DELETE", "/recipients", mapEntries(keys, "keys", validateRecipient));
  }

  async deleteGroups(keys) {
    await this.#sendBatches("DELETE", "/groups", mapEntries(keys, "keys", validatePair));
  }

  async deleteResources(keys) {
    await this.#sendBatches("DELETE", "/resources", mapEntries(keys, "keys", validateRef));
  }

  async changeMembers(group, changes) {
    const { add = [], remove = [] } = validateObject(changes, "changes", ["add", "remove"]);
    const path = `${buildGroupPath(group)}/members`;
    const added = mapEntries(add, "add", (member, field) => ({ ...validateRecipient(member, field), role: member.role }));
    const removed = mapEntries(remove, "remove", validateRecipient);
    for (const batch of splitIntoBatches(removed)) await this.#sendRequest("POST", path, { remove: batch });
    for (const batch of splitIntoBatches(added)) await this.#sendRequest("POST", path, { add: batch });
  }

  async revokeTokens(recipient) {
    await this.#sendRequest("POST", `${buildRecipientPath(recipient)}/revoke-tokens`, undefined, { extraTimeoutMs: MAX_REVOCATION_MS });
  }

  async exportRecipient(recipient) {
    return this.#sendRequest("GET", `${buildRecipientPath(recipient)}/export`);
  }

  async eraseRecipient(recipient) {
    return this.#sendRequest("POST", `${buildRecipientPath(recipient)}/erase`, undefined, { extraTimeoutMs: MAX_ERASURE_MS });
  }

  async deleteTenant(tenant) {
    return this.#sendRequest("DELETE", buildPath("tenants", validateId(tenant, "tenant")), undefined, { extraTimeoutMs: MAX_ERASURE_MS });
  }

  async #updateReference(ref, action, filter) {
    const { type, id } = validateRef(ref, "ref");
    const body = { ...validateObject(filter, "filter", ["type", "to", "tenant"]) };
    // A key whose value is undefined is an error, so that an unset variable cannot widen the update.
    if ("to" in body) body.to = validateItems(body.to, "to", validateRecipient);
    if ("tenant" in body) body.tenant = validateId(body.tenant, "tenant");
    return (await this.#sendRequest("POST", buildPath("references", type, id, action), body)).updated;
  }

  async #listMemberships(path) {
    return (await Array.fromAsync(this.#iteratePages(path, { page_size: MAX_BATCH_SIZE }))).flatMap((page) => page.items);
  }

  async *#iteratePages(path, parameters) {
    let cursor;
    do {
      const page = await this.#sendRequest("GET", path + buildQuery({ ...parameters, cursor }));
      yield page;
      cursor = page.next_cursor;
    } while (cursor);
  }

  async #sendBatches(method, path, entries) {
    for (const batch of splitIntoBatches(entries)) await this.#sendRequest(method, path, batch);
  }

  #sendRequest(method, path, body, options) {
    return this.#transport.sendRequest(method, path, serializeJson(body), options);
  }
}

const validateRef = (value, field) => validatePair(value, field, "type");
const validateTenant = (tenant) => mapOptional(tenant, validateId, "tenant");
const mapEntries = (entries, field, validate) => validateArray(entries, field).map((entry, index) => validate(entry, `${field}[${index}]`));

function* splitIntoBatches(entries) {
  for (let start = 0; start < entries.length; start += MAX_BATCH_SIZE) yield entries.slice(start, start + MAX_BATCH_SIZE);
}

const buildPath = (...segments) => segments.map((segment) => `/${encodeURIComponent(segment)}`).join("");
const buildEventPath = (eventId) => buildPath("events", validateId(eventId, "eventId"));
const buildGroupPath = (group) => buildPath("groups", ...Object.values(validatePair(group, "group")));
const buildRecipientPath = (recipient) => buildPath("recipients", ...Object.values(validateRecipient(recipient, "recipient")));

function buildPreferencesPath(recipient, options) {
  const { tenant } = validateObject(options, "options", ["tenant", "locale"]);
  return `${buildRecipientPath(recipient)}/preferences${buildQuery({ tenant: validateTenant(tenant) })}`;
}

function buildQuery(parameters) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value != null));
  return query.size ? `?${query}` : "";
}
