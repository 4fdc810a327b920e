// Reading a token from the host application. An error with status 401 or 403 means "signed out".

import { TIMEOUT_MS, createError } from "./api.js";

export async function fetchToken(url) {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const send = (redirect) => fetch(url, { cache: "no-store", redirect, signal });
  // A redirect to a sign-in page on another origin fails like a network error. Unfollowed, it has status 0.
  const response = await send().catch(() => send("manual"));
  const status = response.status || 401;
  if (!response.ok) throw createError(`token-url returned ${status}`, status);
  const text = (await response.text()).trim();
  return text[0] === "{" ? JSON.parse(text).token : text;
}

export const readToken = (source) =>
  new Promise((resolve, reject) => {
    AbortSignal.timeout(TIMEOUT_MS).onabort = ({ target }) => reject(target.reason);
    Promise.resolve(source?.call ? source() : source).then(resolve, reject);
  });

// The unverified claims, without those that change on every renewal.
export function decodeClaims(token) {
  try {
    const { exp, iat, nbf, jti, ...claims } = JSON.parse(atob(token.split(".")[1].replace(/-/g, "+").replace(/_/g, "/")));
    return claims;
  } catch {
    throw createError("the token is not a JWT", 401);
  }
}
