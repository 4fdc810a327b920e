// Validation and serialization of arguments. Errors are InvalidError and start with the `field` name.

import { InvalidError } from "./errors.js";

const MAX_ID_LENGTH = 128;
const RECIPIENT_KINDS = ["user", "account", "personal_customer"];

const getTypeName = (value) => (value === null ? "null" : Array.isArray(value) ? "array" : typeof value);

export const mapOptional = (value, validate, ...parameters) => (value == null ? undefined : validate(value, ...parameters));

export function validateName(value, field) {
  if (typeof value !== "string") throw new InvalidError(`${field}: must be a string, not ${getTypeName(value)}`);
  if (value.includes("\0") || !value.isWellFormed()) throw new InvalidError(`${field}: contains a NUL character or an unpaired surrogate`);
  // The limit counts code points, each of which is at most two UTF-16 code units.
  if (!value || value.length > 2 * MAX_ID_LENGTH || [...value].length > MAX_ID_LENGTH) {
    throw new InvalidError(`${field}: must have between 1 and ${MAX_ID_LENGTH} characters`);
  }
  return value;
}

// A number beyond Number.MAX_SAFE_INTEGER has been rounded, and could be another recipient's id.
export function validateId(value, field) {
  if (typeof value === "string" || typeof value === "bigint" || Number.isSafeInteger(value)) return validateName(String(value), field);
  throw new InvalidError(`${field}: must be a string, a safe integer or a bigint, not ${getTypeName(value)}`);
}

export function validateObject(value, field, knownKeys) {
  if (getTypeName(value) !== "object") throw new InvalidError(`${field}: must be an object, not ${getTypeName(value)}`);
  const unknownKey = knownKeys && Object.keys(value).find((key) => !knownKeys.includes(key));
  if (unknownKey !== undefined) {
    throw new InvalidError(`${field}.${unknownKey}: is not a known field; expected one of ${knownKeys.join(", ")}`);
  }
  return value;
}

export function validateArray(value, field) {
  if (!Array.isArray(value)) throw new InvalidError(`${field}: must be an array, not ${getTypeName(value)}`);
  return Array.from(value); // map() would skip the holes of a sparse array
}

// Returns a new object with only `firstKey` and `id`.
export function validatePair(value, field, firstKey = "kind") {
  validateObject(value, field);
  return { [firstKey]: validateName(value[firstKey], `${field}.${firstKey}`), id: validateId(value.id, `${field}.id`) };
}

export function validateRecipient(value, field) {
  const recipient = validatePair(value, field);
  if (!RECIPIENT_KINDS.includes(recipient.kind)) throw new InvalidError(`${field}.kind: must be one of ${RECIPIENT_KINDS.join(", ")}`);
  return recipient;
}

// Accepts one item or an array, and returns an array.
export function validateItems(value, field, validateItem) {
  return Array.isArray(value) ? Array.from(value, (item, index) => validateItem(item, `${field}[${index}]`)) : [validateItem(value, field)];
}

// JSON.stringify would throw for a bigint, and write null for a non-finite number or an invalid Date.
export function serializeJson(value) {
  return JSON.stringify(value, function replaceValue(key, item) {
    if (typeof item === "bigint") return JSON.rawJSON(String(item));
    if (typeof item === "number" && !Number.isFinite(item)) throw new InvalidError(`${key}: must be a finite number`);
    if (item === null && this[key] instanceof Date) throw new InvalidError(`${key}: is an invalid Date`);
    return item;
  });
}

export function resolveSetting(argument, parameter, variable) {
  const value = argument ?? process.env[variable];
  if (!value || typeof value !== "string") throw new InvalidError(`${parameter}: is required; pass it or set ${variable}`);
  return value;
}
