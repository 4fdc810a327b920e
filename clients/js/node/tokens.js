// Signing of the JWT that authenticates a recipient.

import { createHmac } from "node:crypto";

import { InvalidError } from "./errors.js";
import { mapOptional, resolveSetting, serializeJson, validateId, validateItems, validateObject, validateRecipient } from "./validation.js";

const MIN_SECRET_BYTES = 32;
const MAX_TENANTS = 100;

export function mintToken(recipient, options = {}) {
  const { tenant, secret, ttlSeconds = 3600, claims = {} } = validateObject(options, "options", ["tenant", "secret", "ttlSeconds", "claims"]);
  const { kind, id } = validateRecipient(recipient, "recipient");
  const key = resolveSetting(secret, "secret", "TIDINGS_JWT_SECRET");
  if (Buffer.byteLength(key) < MIN_SECRET_BYTES) throw new InvalidError(`secret: must be at least ${MIN_SECRET_BYTES} bytes long`);
  if (!Number.isSafeInteger(ttlSeconds) || ttlSeconds < 1) throw new InvalidError("ttlSeconds: must be a positive integer");
  const tenants = [...new Set(mapOptional(tenant, validateItems, "tenant", validateId))];
  if (tenants.length > MAX_TENANTS) throw new InvalidError(`tenant: must list at most ${MAX_TENANTS} ids`);
  const now = Math.floor(Date.now() / 1000);
  // After a revocation, the server accepts only tokens with a later `iat`.
  const reserved = { sub: id, kind, iat: now, exp: now + ttlSeconds };
  if (tenants.length) reserved.tenant = Array.isArray(tenant) ? tenants : tenants[0];
  const conflicts = Object.keys(reserved).filter((name) => Object.hasOwn(claims, name));
  if (conflicts.length) throw new InvalidError(`claims: must not contain ${conflicts.join(", ")}`);
  const segments = [{ alg: "HS256", typ: "JWT" }, { ...reserved, ...claims }];
  const signingInput = segments.map((segment) => Buffer.from(serializeJson(segment)).toString("base64url")).join(".");
  return `${signingInput}.${createHmac("sha256", key).update(signingInput).digest("base64url")}`;
}
