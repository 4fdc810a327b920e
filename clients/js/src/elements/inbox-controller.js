// <tidings-inbox>: the bell, and the frame of the panel. The panel's content and the toasts are in the panel chunk.

import { ignoreError } from "../api.js";
import { CHUNKS } from "../chunks.js";
import { h } from "../ui/dom.js";
import { BELL_ICON, CLOSE_ICON, renderIcon, renderIconButton } from "../ui/icons.js";
import { isPhoneViewport, positionPopovers } from "../ui/position.js";
import { Controller } from "./controller.js";
import { ToastQueue } from "./toast-queue.js";

const TIMESTAMP_REFRESH_MS = 30000;

export class InboxController extends Controller {
  isOpen = false;
  toastQueue = new ToastQueue(this.scheduleRender, () => this.root.querySelector(".toast:hover, .toast:focus-within"));
  // The panel chunk's Panel, once it has loaded.
  #panel;
  // Pending from the opening of the panel until the token source has confirmed the recipient.
  #revalidation;
  #isSeenPending;

  constructor(element) {
    super(element);
    this.root.addEventListener("keydown", (event) => event.key === "Escape" && this.#handleEscape(event));
  }

  get isInline() {
    return this.getBooleanAttribute("inline");
  }

  get isModal() {
    return this.isOpen && !!this.client && !this.isInline && isPhoneViewport();
  }

  get state() {
    const state = { ...super.state, ...(this.#revalidation && { loading: true }) };
    return this.#panel?.undo.applyTo(state) ?? state;
  }

  setOpen(isOpen) {
    if (isOpen === this.isOpen) return;
    this.isOpen = this.#isSeenPending = isOpen;
    const revalidation =
      isOpen &&
      this.client?.retry().then(() => {
        if (revalidation !== this.#revalidation) return;
        this.#revalidation = null;
        this.render();
        this.#markSeenIfPending();
      });
    if (isOpen) this.chunks.discardFailures();
    else if (!this.#revalidation) this.#markSeen();
    this.#revalidation = revalidation;
    this.toastQueue.dismiss();
    this.#panel?.reset();
    this.render(this.root.activeElement && (isOpen ? ".panel" : ".bell"));
  }

  connect() {
    super.connect();
    const options = { signal: this.signal, capture: true };
    const closeIfOutside = (event) => {
      if (!event.composedPath().includes(this.element) && !this.getBooleanAttribute("persistent")) this.setOpen(false);
    };
    addEventListener("pointerdown", closeIfOutside, options);
    addEventListener("focusin", closeIfOutside, options);
    addEventListener("scroll", () => positionPopovers(this.root), options);
    addEventListener("popstate", () => this.#panel?.historyEntry.handlePopState(), options);
    for (const name of ["visibilitychange", "pagehide"]) addEventListener(name, () => this.#panel?.undo.commit(), options);
    visualViewport.addEventListener("resize", this.scheduleRender, options);
    const refreshTimer = setInterval(this.scheduleRender, TIMESTAMP_REFRESH_MS);
    this.signal.addEventListener("abort", () => clearInterval(refreshTimer));
  }

  handleClientChange() {
    this.toastQueue.dismiss();
    this.#panel?.undo.commit();
  }

  startClient(client) {
    client.addEventListener("notification", ({ detail: item }) => {
      if (!this.emitEvent("notification", { item })) return;
      this.toastQueue.add(item);
      this.toastQueue.synchronize(client.getItem);
    });
    client.addEventListener("clear", () => {
      this.#panel?.undo.discard();
      this.#panel?.reset();
    });
    super.startClient(client);
  }

  handleState(state) {
    if (state.loading || state.status === "unauthorized") {
      this.toastQueue.dismiss();
      this.#isSeenPending = this.isOpen || this.isInline;
    } else if (this.client) {
      this.toastQueue.synchronize(this.client.getItem);
      this.#markSeenIfPending();
    }
    super.handleState(state);
  }

  #markSeen() {
    if (this.client?.state.unseenCount) this.client.markSeen().catch(ignoreError);
  }

  // The panel may open before the count and the list's version are known.
  #markSeenIfPending() {
    const { loading, status, unseenCount } = this.state;
    if (!this.#isSeenPending || loading || (status === "connecting" && !unseenCount)) return;
    this.#isSeenPending = false;
    this.#markSeen();
  }

  #handleEscape(event) {
    const closesMenu = this.#panel?.closeMenu();
    // Prevents an enclosing <dialog> from closing as well.
    if (closesMenu || this.isOpen) event.preventDefault();
    if (!closesMenu) this.setOpen(false);
    this.toastQueue.dismiss();
  }

  #getPanel = ({ Panel }) => (this.#panel ??= new Panel(this));

  #renderBell({ t, state }, isOpen) {
    const preloadPanel = () => this.chunks.load(CHUNKS.panel);
    return h(
      "button.bell",
      {
        "aria-label": state.count ? t("bell", state.count) : t("title"),
        "aria-haspopup": "dialog",
        "aria-expanded": isOpen,
        "data-status": state.status,
        disabled: this.client ? null : "",
        onpointerenter: preloadPanel,
        onfocus: preloadPanel,
        onclick: ({ currentTarget }) => {
          // Safari does not focus a clicked button.
          currentTarget.focus();
          this.setOpen(!isOpen);
        },
      },
      h("slot", { name: "bell" }, renderIcon(BELL_ICON)),
      state.count && h("span.badge", { key: state.displayCount }, state.displayCount),
    );
  }

  // The panel can be closed while its chunk is loading, or has failed to load.
  #renderPanelContent(ui) {
    const closeButton = !this.isInline && renderIconButton("close", ui.t("close"), CLOSE_ICON, () => this.setOpen(false));
    const wrapPlaceholder = (placeholder) => [
      h("div.header", {}, h("h2.heading", { id: "heading" }, ui.t("title")), closeButton),
      h("div.content", {}, placeholder),
    ];
    return this.renderChunk(ui, CHUNKS.panel, (module) => this.#getPanel(module).render(ui, closeButton), wrapPlaceholder);
  }

  renderChildren(ui) {
    const { isInline, toastQueue } = this;
    const { announcedItems } = toastQueue;
    const isVisible = (this.isOpen || isInline) && !!this.client;
    const toastModule = !isVisible && !isInline && toastQueue.items.size && this.getBooleanAttribute("toasts") && this.chunks.load(CHUNKS.panel).module;
    const panelProps = isInline ? { role: "region" } : { role: "dialog", popover: "manual", "aria-modal": this.isModal || null };
    return [
      !isInline && this.#renderBell(ui, isVisible),
      isVisible &&
        h(
          `div.panel ${isInline ? "inline" : ""}`,
          { ...panelProps, key: panelProps.role, "aria-labelledby": "heading", "data-status": ui.state.status, tabindex: -1 },
          this.#renderPanelContent(ui),
        ),
      toastModule && h("div.toasts", { popover: "manual" }, this.#getPanel(toastModule).renderToasts(ui)),
      h("div.announcer", { role: "status" }, announcedItems[1] ? ui.t("many", announcedItems.length) : announcedItems[0]?.title),
    ];
  }

  patch(children) {
    const finishPatch = this.#panel?.preparePatch();
    super.patch(children);
    // The top layer is above every z-index, and no ancestor's overflow clips it.
    if (this.element.isConnected) for (const popover of this.root.querySelectorAll("[popover]:not(:popover-open)")) popover.showPopover();
    positionPopovers(this.root);
    finishPatch?.();
  }
}
