// Serialization of events, with the validation that does not need the catalog.

import { InvalidError } from "./errors.js";
import {
  mapOptional, serializeJson, validateArray, validateId, validateItems, validateName, validateObject, validatePair, validateRecipient,
} from "./validation.js";

const MAX_EVENT_BYTES = 65_536;
const MAX_ADDRESSES = 1000;
const EVENT_FIELDS = [
  "type", "to", "event_id", "args", "ref", "actor", "expires_at", "deliver_at", "tenant", "collapse_key", "silent", "exclude",
  "traceparent",
];

export const user = (id) => ({ kind: "user", id });
export const account = (id) => ({ kind: "account", id });
export const customer = (id) => ({ kind: "personal_customer", id });

export const serializeEvent = (event) => prepareEvent(event).json;

export const prepareEvents = (events) => validateArray(events, "events").map(prepareEvent);

function prepareEvent(event) {
  validateObject(event, "event", EVENT_FIELDS);
  const fields = {
    ...event,
    event_id: validateId(event.event_id == null || event.event_id === "" ? crypto.randomUUID() : event.event_id, "event_id"),
    type: validateName(event.type, "type"),
    to: validateItems(event.to, "to", validatePair),
    args: mapOptional(event.args, validateObject, "args"),
    ref: mapOptional(event.ref, validatePair, "ref", "type"),
    actor: mapOptional(event.actor, validateActor),
    tenant: mapOptional(event.tenant, validateId, "tenant"),
    collapse_key: mapOptional(event.collapse_key, validateId, "collapse_key"),
    exclude: mapOptional(event.exclude, validateItems, "exclude", validateRecipient),
  };
  if (!fields.to.length || fields.to.length > MAX_ADDRESSES) throw new InvalidError("to: must list between 1 and 1,000 recipients or groups");
  if (fields.exclude?.length > MAX_ADDRESSES) throw new InvalidError("exclude: must list at most 1,000 recipients");
  if (fields.silent && !fields.collapse_key) throw new InvalidError("silent: requires collapse_key");
  const json = serializeJson(fields);
  if (Buffer.byteLength(json) > MAX_EVENT_BYTES) throw new InvalidError("event: is larger than 64 KiB as JSON");
  return { eventId: fields.event_id, json };
}

// Other properties are omitted, because an application's user record is assignable to the Actor type.
function validateActor(actor) {
  const { id, name, avatar, kind } = validateObject(actor, "actor");
  // The server drops an overlong avatar, such as a data URL, so it must not count towards MAX_EVENT_BYTES.
  return { id: validateId(id, "actor.id"), name, avatar: avatar?.length > 2048 ? undefined : avatar, kind };
}
