// Tracks which recipient is signed in, and authenticates requests as that recipient only.

import { PATHS, createError, sendRequest } from "./api.js";
import { openChannel } from "./broadcast.js";
import { endPushSubscription, verifyPushSubscription } from "./push-lifecycle.js";
import { decodeClaims, readToken } from "./token.js";

// Fixed tokens that a reset() in another tab invalidated. Shared, because the element replaces its client.
export const invalidatedTokens = new Set();

export class Session {
  // Incremented whenever the recipient's data is discarded.
  generation = 0;
  // The reason for being signed out, if any.
  error;
  // True while loaded data must be hidden, until the pending revalidation settles.
  isSuspended;
  kind;
  #options;
  #onClear;
  #onChange;
  #token;
  // The {source, token, claims, kind, recipient, tenants} of the last accepted token.
  #identity;
  #revalidation;
  #rejectRevalidation;

  constructor(options, onClear, onChange) {
    if (options.kind && !PATHS[options.kind]) throw createError(`kind must be one of ${Object.keys(PATHS)}`);
    this.#options = options;
    this.#onClear = onClear;
    this.#onChange = onChange;
  }

  async getToken() {
    return this.#revalidation ?? this.#token ?? this.revalidate();
  }

  // Like getToken(), but reads the token source even if a token is cached.
  confirmToken() {
    return this.#revalidation ?? this.revalidate();
  }

  // A late rejection of an old token must not discard its replacement.
  discardToken(token) {
    if (token === this.#token) this.#token = null;
  }

  // Discards the recipient's data. With `error`, the session is signed out until a token is accepted.
  clear(error) {
    if (error && this.error && error.message === this.error.message) return;
    // An expired fixed token and a wrong tenant are not sign-outs.
    if (error && error.code !== "tenant_not_granted" && this.#options.token?.call) this.endPushSubscription();
    this.#token = this.#identity = null;
    this.error = error;
    this.generation++;
    this.#onClear();
  }

  // Uses the last accepted token, because the token source has none after a sign-out.
  endPushSubscription() {
    const identity = this.#identity;
    endPushSubscription(identity && ((path, parameters) => sendRequest(this.#options, identity.kind, identity.token, path, parameters)));
  }

  // The caller must revalidate.
  suspend() {
    if (this.#identity) this.#setSuspended(true);
  }

  // Settles the pending revalidation as if the token source were unreachable.
  interruptRevalidation() {
    this.#rejectRevalidation?.(Error());
  }

  // Reads the token source. Supersedes a pending revalidation, whose token may predate a sign-out.
  revalidate() {
    const isCurrent = () => revalidation === this.#revalidation;
    const settleWith = (handle) => (result) => {
      if (!isCurrent()) return this.getToken();
      this.#revalidation = null;
      try {
        return handle(result);
      } finally {
        if (!this.#revalidation) this.#setSuspended(false);
      }
    };
    const revalidation = new Promise((resolve, reject) => {
      this.#rejectRevalidation = reject;
      // Deferred, so that of several calls in one task only the last reads the token source.
      queueMicrotask(() => (isCurrent() ? this.#authenticate(isCurrent).then(resolve, reject) : resolve()));
    }).then(settleWith(this.#acceptIdentity), settleWith(this.#handleFailure));
    return (this.#revalidation = revalidation);
  }

  // Throws if the data of `generation` has been discarded.
  assertGeneration(generation) {
    if (generation !== this.generation) throw createError("the recipient has changed", undefined, "recipient_changed");
  }

  // `parameters` has query, body and method. The tenant is the one selected at the time of the call.
  request = async (path, { query, ...rest } = {}, isRetry = false) => {
    const { generation } = this;
    const parameters = { ...rest, query: { tenant: this.#options.tenant, ...query } };
    // The user may have signed out of the host without any event reaching this page.
    const token = await (parameters.body || parameters.method ? this.confirmToken() : this.getToken());
    this.assertGeneration(generation);
    const { data, error, recipient } = await sendRequest(this.#options, this.kind, token, path, parameters).finally(() =>
      this.assertGeneration(generation),
    );
    if (!error) return data;
    // A 401 that names a recipient is a revocation. Without one, the token has most likely expired.
    if (error.status === 401 && !recipient && !isRetry) {
      this.discardToken(token);
      return this.request(path, parameters, true);
    }
    if (error.status === 401 || error.code) this.clear(error);
    throw error;
  };

  async #authenticate(isCurrent) {
    const identity = await this.#identify(isCurrent);
    const { tenant } = this.#options;
    // Checked here, because the server's 403 would be indistinguishable from that of a disabled recipient.
    if (tenant && !identity.tenants.includes(tenant)) throw createError("the token does not grant `tenant`", 403, "tenant_not_granted");
    return identity;
  }

  async #identify(isCurrent) {
    const { token: source, kind: fixedKind } = this.#options;
    const token = await readToken(invalidatedTokens.has(source) ? null : source);
    const claims = decodeClaims(token);
    const previous = this.#identity;
    if (JSON.stringify(claims) === JSON.stringify(previous?.claims)) return { ...previous, source, token };
    // Only a hint: which claims contain the kind and the id is a server setting, so the server decides.
    if (isCurrent() && (claims.sub != previous?.claims.sub || claims.kind !== previous?.claims.kind)) this.suspend();

    let kind = fixedKind || (PATHS[claims.kind] ? claims.kind : "user");
    const identifyRecipient = () => sendRequest(this.#options, kind, token, "/unread-count").catch((error) => ({ error }));
    let result = await identifyRecipient();
    const actualKind = result.recipient?.split(":")[0] ?? kind;
    if (!fixedKind && actualKind !== kind) {
      kind = actualKind;
      result = await identifyRecipient();
    }
    if (result.error) {
      // The token may belong to another recipient, so the previous one is no fallback.
      if (isCurrent() && this.#identity) this.#identity.source = null;
      throw result.error;
    }
    return { source, token, claims, kind, recipient: result.recipient ?? token, tenants: Object.keys(result.data.tenants ?? {}).sort() };
  }

  #acceptIdentity = (identity) => {
    const isSwitch = this.#identity && this.#identity.recipient !== identity.recipient;
    // Loaded items and the open socket may belong to a tenant that is no longer granted.
    const hasOtherTenants = this.#identity && JSON.stringify(this.#identity.tenants) !== JSON.stringify(identity.tenants);
    if (isSwitch) openChannel()?.postMessage("revalidate");
    if (isSwitch || hasOtherTenants || this.error) this.clear();
    if (!this.#identity) verifyPushSubscription(this.request);
    this.#identity = identity;
    this.kind = identity.kind;
    return (this.#token = identity.token);
  };

  #handleFailure = (error) => {
    if ([401, 403].includes(error?.status)) {
      if (!this.error) openChannel()?.postMessage("revalidate");
      this.clear(error);
    } else if (this.#identity && this.#identity.source !== this.#options.token) {
      this.clear();
    } else if (this.#token) {
      // An outage of the token source is not a sign-out.
      return this.#token;
    }
    throw error;
  };

  #setSuspended(isSuspended) {
    if (isSuspended === !!this.isSuspended) return;
    this.isSuspended = isSuspended;
    this.#onChange();
  }
}
