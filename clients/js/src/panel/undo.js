// The Undo of the latest change. A change is either sent at once and reverted, or deferred and cancelled.

import { h } from "../ui/dom.js";

const UNDO_DURATION_MS = 8000;

export class UndoOffer {
  // {label, undo, send}; `send` only for a deferred change.
  current = null;
  #controller;
  #timer;
  // Functions that apply the deferred changes to a state, until the server has confirmed them.
  #previews = new Set();

  constructor(controller) {
    this.#controller = controller;
  }

  applyTo = (state) => (state.items ? [...this.#previews].reduce((result, preview) => preview(result), state) : state);

  // `revert` runs after `request`, so that the server receives them in order.
  offerRevert(label, request, revert) {
    const offer = { label, undo: () => this.#controller.reportFailure(request.then(revert)) };
    request.catch(() => offer === this.current && this.#setOffer(null));
    this.#setOffer(offer);
  }

  offerCancel(label, sendRequest, preview) {
    this.commit();
    const removePreview = () => {
      this.#previews.delete(preview);
      this.#controller.scheduleRender();
    };
    this.#previews.add(preview);
    this.#setOffer({ label, undo: removePreview, send: () => this.#controller.reportFailure(sendRequest()).then(removePreview) });
  }

  // Ends the offer, and sends its change if that was deferred.
  commit() {
    const offer = this.current;
    if (!offer) return;
    this.#setOffer(null);
    offer.send?.();
  }

  undo() {
    this.current?.undo();
    this.#setOffer(null);
  }

  // A deferred change must never be sent for another recipient.
  discard() {
    this.#previews.clear();
    this.#setOffer(null);
  }

  #setOffer(offer) {
    this.current = offer;
    this.#scheduleExpiry();
    this.#controller.scheduleRender();
  }

  #scheduleExpiry() {
    const isPaused = () => this.#controller.root.querySelector(".undo:hover, .undo:focus-visible");
    clearTimeout(this.#timer);
    if (this.current) this.#timer = setTimeout(() => (isPaused() ? this.#scheduleExpiry() : this.commit()), UNDO_DURATION_MS);
  }
}

export function renderUndoOffer({ t, panel: { undo } }) {
  return h(
    "div.confirmation",
    { role: "status" },
    undo.current && [h("span", {}, t(undo.current.label)), h("button.undo", { onclick: () => undo.undo() }, t("undo"))],
  );
}
