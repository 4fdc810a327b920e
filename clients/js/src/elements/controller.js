// The base of both elements' controllers: configures a TidingsClient from the attributes, and renders its state.

import { CHUNKS } from "../chunks.js";
import { TidingsClient } from "../client.js";
import { fetchToken } from "../token.js";
import { patchChildren } from "../ui/dom.js";
import { saveFocus } from "../ui/focus.js";
import { renderLoadError, renderLoading } from "../ui/placeholders.js";
import { ChunkLoader, adoptStyles } from "./chunk-loader.js";
import STYLES from "./elements.css";
import { createTranslator, findLabelChunk, normalizeLocale } from "./translator.js";

const NOTICE_DURATION_MS = 5000;

// A subclass implements renderChildren(ui).
export class Controller {
  client = null;
  // The values of the element's properties token, labels and icons.
  properties = {};
  locale;
  // The name of the label that is shown above the content.
  notice;
  // Aborted when the element is disconnected.
  signal;
  #abortController;
  #optionsKey;
  #tokenSource;
  #labelChunk;
  #animationFrame;
  #noticeTimer;
  #preferencesScreen;

  constructor(element) {
    this.element = element;
    this.root = element.attachShadow({ mode: "open" });
    this.chunks = new ChunkLoader(this.root, () => this.render());
    adoptStyles(this.root, STYLES);
  }

  connect() {
    this.#abortController = new AbortController();
    this.signal = this.#abortController.signal;
    const observer = new MutationObserver(() => this.configure());
    observer.observe(document.documentElement, { attributeFilter: ["lang", "dir"] });
    this.signal.addEventListener("abort", () => observer.disconnect());
  }

  disconnect() {
    this.#abortController.abort();
  }

  configure() {
    const { element } = this;
    const readAttribute = (name) => element.getAttribute(name) || undefined;
    const tokenUrl = readAttribute("token-url");
    const tokenSource = element.isConnected && (element.token || readAttribute("token") || tokenUrl);
    const token = tokenUrl && tokenSource === tokenUrl ? () => fetchToken(tokenUrl) : tokenSource;
    const locale = normalizeLocale((element.closest("[lang]") ?? document.documentElement).lang || navigator.language);
    const server = readAttribute("server") ?? import.meta.url?.match(/(.*)\/widget\/[^/]*$/)?.[1] ?? "/";
    const options = { server, locale, kind: readAttribute("kind"), pollInterval: readAttribute("poll-interval") * 1000 };
    const optionsKey = tokenSource && JSON.stringify(options);
    this.locale = locale;
    this.#labelChunk = findLabelChunk(locale);
    if (optionsKey !== this.#optionsKey) {
      this.handleClientChange();
      this.client?.stop();
      // Removing the token is a sign-out: listeners must receive an empty state.
      if (!tokenSource && element.isConnected) this.client?.setToken(null);
      this.client = tokenSource ? new TidingsClient({ ...options, token, tenant: element.tenant }) : null;
      if (this.client) this.startClient(this.client);
    } else if (this.client) {
      if (tokenSource !== this.#tokenSource) this.client.setToken(token);
      if ((element.tenant || null) !== this.client.tenant) {
        this.handleClientChange();
        this.client.setTenant(element.tenant);
      }
    }
    this.#optionsKey = optionsKey;
    this.#tokenSource = tokenSource;
    this.render();
  }

  // Called before the client is replaced, or its tenant changes.
  handleClientChange() {}

  startClient(client) {
    let loggedError;
    client.subscribe((state) => {
      if (this.client && client !== this.client) return;
      this.handleState(state);
      this.emitEvent("change", state);
      // The element shows only a generic message, so log the cause for the developer.
      if (state.error && !loggedError) console.warn(state.error);
      loggedError = state.error;
    });
    client.addEventListener("clear", () => (this.#preferencesScreen = null));
    client.start();
  }

  handleState(state) {
    if (!state.loading && state.status !== "unauthorized") return this.scheduleRender();
    this.notice = null;
    // Synchronous, because a hidden tab runs no animation frames.
    this.render();
  }

  get state() {
    return { ...this.client?.state };
  }

  // Vue writes a false attribute as "false".
  getBooleanAttribute = (name) => (this.element.getAttribute(name) ?? "false") !== "false";

  // Returns false if a listener called preventDefault().
  emitEvent = (name, detail) =>
    this.element.dispatchEvent(new CustomEvent(`tidings-${name}`, { detail, bubbles: true, composed: true, cancelable: true }));

  showNotice(notice) {
    clearTimeout(this.#noticeTimer);
    if (notice) this.#noticeTimer = setTimeout(() => this.showNotice(null), NOTICE_DURATION_MS);
    this.notice = notice;
    this.render();
  }

  reportFailure = (promise) => promise.catch((error) => void (error?.code === "recipient_changed" || this.showNotice("failed")));

  retry = () => {
    this.chunks.discardFailures();
    this.client?.retry();
    this.render();
  };

  // Returns renderModule(module) once the chunk and the labels have loaded, and a placeholder until then.
  renderChunk(ui, importChunk, renderModule, wrapPlaceholder = (placeholder) => placeholder) {
    const { module, hasFailed } = this.chunks.load(importChunk);
    if (module && !ui.isLoadingLabels) return renderModule(module);
    return wrapPlaceholder(hasFailed ? renderLoadError(ui) : renderLoading(ui));
  }

  renderPreferences(ui) {
    return this.renderChunk(ui, CHUNKS.preferences, ({ PreferencesScreen }) => {
      if (this.#preferencesScreen?.client !== this.client) this.#preferencesScreen = new PreferencesScreen(this);
      return this.#preferencesScreen.render(ui);
    });
  }

  scheduleRender = () => {
    this.#animationFrame ??= requestAnimationFrame(() => {
      this.#animationFrame = null;
      this.render();
    });
  };

  render(focusSelector) {
    if (!this.locale) return;
    const labels = this.#labelChunk && this.chunks.load(this.#labelChunk);
    // The render context, which every render function receives.
    const ui = {
      controller: this,
      client: this.client,
      state: this.state,
      t: createTranslator(this.properties.labels, labels?.module?.default, this.chunks.englishLabels),
      isLoadingLabels: labels && !labels.module && !labels.hasFailed,
      isRtl: this.element.matches(":dir(rtl)"),
    };
    const restoreFocus = saveFocus(this.root);
    this.patch(this.renderChildren(ui));
    restoreFocus();
    if (focusSelector) this.root.querySelector(focusSelector)?.focus();
  }

  patch(children) {
    patchChildren(this.root, children);
  }
}
