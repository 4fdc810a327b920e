// The reconnection loop: uses a WebSocket when one can be opened, and polls otherwise.

import { createError, ignoreError } from "./api.js";
import { runStompSession } from "./stomp.js";

const INITIAL_RETRY_DELAY_MS = 1000;
const DEFAULT_POLL_INTERVAL_MS = 15000;
// After this many consecutive failures, a WebSocket is attempted only once per this many polls.
const POLLS_PER_SOCKET_ATTEMPT = 4;
// The first retries of an outage have a lower maximum delay, so that a restart or a failover is detected within 5 s.
const FAST_RETRY_COUNT = 100;
const MAX_FAST_RETRY_DELAY_MS = 3000;

export class Connection {
  #controller = new AbortController();
  signal = this.#controller.signal;
  #socketController;
  #skipDelay;
  skipDelay = () => this.#skipDelay?.();
  closeSocket = () => this.#socketController?.abort();

  // `handlers` has getResumeVersion(), pollInbox(), onMessage(subscription, body, version) and onStatus(status, error).
  constructor(options, session, handlers) {
    // Deferred, so that the caller has stored this instance before a handler runs.
    queueMicrotask(() => this.#run(options, session, handlers));
  }

  close() {
    this.#controller.abort();
    this.closeSocket();
    this.skipDelay();
  }

  async #run(options, session, handlers) {
    const { signal } = this;
    const reportStatus = (...parameters) => signal.aborted || handlers.onStatus(...parameters);
    let outageRetryCount = 0;
    for (let failureCount = 0; !signal.aborted; failureCount++) {
      let wasLive;
      let maxDelay = options.pollInterval || DEFAULT_POLL_INTERVAL_MS;
      try {
        if (outageRetryCount || handlers.getResumeVersion() == null) await handlers.pollInbox();
        if (outageRetryCount) {
          // REST has recovered, so the WebSocket is attempted at once.
          failureCount = outageRetryCount = 0;
          reportStatus("connecting");
        }
        if (
          handlers.getResumeVersion() != null &&
          (failureCount < POLLS_PER_SOCKET_ATTEMPT || failureCount % POLLS_PER_SOCKET_ATTEMPT === 0)
        ) {
          const token = await session.getToken();
          if (signal.aborted) return;
          this.#socketController = new AbortController();
          const code = await runStompSession(options, token, handlers.getResumeVersion(), this.#socketController.signal, (...message) => {
            if (!wasLive) reportStatus("live");
            wasLive = true;
            handlers.onMessage(...message);
          }).catch(ignoreError); // The WebSocket constructor throws if the browser blocks it or the runtime lacks it.
          if (signal.aborted) return;
          if (code === "forbidden") session.clear(createError("the recipient is disabled or deleted", 403, "disabled"));
          else if (code === "token_revoked") session.clear(createError("the token is revoked", 401));
          // After "unauthorized", the poll below determines whether the token is expired or revoked.
          else if (code === "token_expired") session.discardToken(token);
        }
        if (wasLive) {
          failureCount = 0;
          reportStatus("connecting");
        } else if (!signal.aborted) {
          await handlers.pollInbox();
          reportStatus("polling");
        }
      } catch (error) {
        reportStatus("offline", error);
        const isOutage = !session.error && !(error?.status < 500);
        if (isOutage && outageRetryCount++ < FAST_RETRY_COUNT) maxDelay = Math.min(maxDelay, MAX_FAST_RETRY_DELAY_MS);
      }
      // Exponential backoff. The jitter prevents all clients from reconnecting simultaneously after a server restart.
      const delay = Math.min(INITIAL_RETRY_DELAY_MS * 2 ** failureCount, maxDelay) * (0.5 + Math.random() / 2);
      if (signal.aborted) return;
      await new Promise((resolve) => {
        const timer = setTimeout(resolve, delay);
        this.#skipDelay = () => resolve(clearTimeout(timer));
      });
    }
  }
}
