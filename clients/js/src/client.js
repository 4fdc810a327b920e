// The headless client: one recipient's inbox as an immutable snapshot, synchronized with the server.

import { ignoreError } from "./api.js";
import { broadcastReset, listeners, openChannel } from "./broadcast.js";
import { Connection } from "./connection.js";
import { PreferenceStore, getMuteFields } from "./preference-store.js";
import { endPushSubscription, importPush } from "./push-lifecycle.js";
import { Session, invalidatedTokens } from "./session.js";
import { ItemStore, UNREAD_FIELDS, getReadFields, getSortKey, normalizeItem } from "./store.js";

const PAGE_SIZE = 20;
const MAX_PAGE_SIZE = 50;
const MAX_RELOAD_ITEMS = 1000;
const INITIAL_STATE = {
  status: "connecting",
  error: null,
  view: {},
  items: [],
  hasMore: false,
  loading: true,
  version: 0,
  count: 0,
  displayCount: "0",
  unseenCount: 0,
  tenants: {},
  preferences: null,
};

const normalizeTenant = (tenant) => `${tenant ?? ""}` || undefined;
const getFilter = ({ category, refType, refId }) => ({ category, refType, refId });

export class TidingsClient extends EventTarget {
  static reset() {
    broadcastReset();
    endPushSubscription();
  }

  state = INITIAL_STATE;
  // Equal to `state`, except while the session is suspended.
  #state = INITIAL_STATE;
  #options;
  #session;
  #connection;
  #store = new ItemStore({});
  // The changes pushed since the in-flight load began. Null if no load is in flight.
  #changesDuringLoad;
  // `state` includes every change up to this version. Null if a reload is required.
  #resumeVersion;
  #countVersion = 0;
  #preferences;
  #isBrowserTimezone;

  constructor(options) {
    super();
    const server = new URL(options.server, globalThis.location?.href).href.replace(/\/$/, "");
    this.#isBrowserTimezone = options.timezone === undefined && !!globalThis.document;
    const timezone = this.#isBrowserTimezone ? Intl.DateTimeFormat().resolvedOptions().timeZone : options.timezone;
    this.#options = { ...options, server, timezone, tenant: normalizeTenant(options.tenant) };
    this.#session = new Session(this.#options, () => this.#clearState(), () => this.#setState());
    this.#replacePreferenceStore();
  }

  // Bound to the instance, as React's useSyncExternalStore requires.
  subscribe = (listener) => {
    const notifyListener = () => listener(this.state);
    this.addEventListener("change", notifyListener);
    return () => this.removeEventListener("change", notifyListener);
  };

  start() {
    if (this.#connection) return this;
    this.#connect();
    // A stopped client receives no page events, so its data may belong to a previous recipient.
    if (this.#state !== INITIAL_STATE) this.#suspendAndRevalidate();
    return this;
  }

  stop() {
    this.#connection?.close();
    this.#connection = this.#changesDuringLoad = this.#resumeVersion = null;
  }

  setToken(token) {
    invalidatedTokens.delete(token);
    this.#options.token = token;
    this.retry();
  }

  setTenant(tenant) {
    if (normalizeTenant(tenant) === this.#options.tenant) return;
    this.#options.tenant = normalizeTenant(tenant);
    // The host may issue one token per tenant.
    this.retry();
    // The counts are the same in every tenant, and a workspace switcher must not flicker.
    this.#clearState({ tenants: this.#state.tenants });
  }

  // Reads the token source, and ends the delay before the next attempt.
  retry = () => this.#session.revalidate().then(this.#connection?.skipDelay, ignoreError);

  reset = () => {
    // A started client receives its own broadcast.
    if (!this.#connection) this.#restartSession();
    TidingsClient.reset();
  };

  setView(view) {
    this.#store = new ItemStore(view);
    this.#setState({ view, items: [], hasMore: false, loading: true });
    return this.#loadItems();
  }

  async refresh() {
    await Promise.all([this.#loadItems(), this.#preferences.load()]);
  }

  async loadMore() {
    if (this.#store.cursor && !this.#changesDuringLoad) await this.#loadItems(this.#store);
  }

  getItem = (id) => (this.#session.isSuspended ? undefined : this.#store.getById(id));

  async fetchItems(view) {
    const { items, nextCursor } = await this.#fetchPage(view, MAX_PAGE_SIZE);
    return { items: items.map(normalizeItem), hasMore: !!nextCursor };
  }

  markRead = (id) => this.#changeItem(id, "/read", getReadFields());
  markUnread = (id) => this.#changeItem(id, "/unread", UNREAD_FIELDS);
  archive = (id) => this.#changeItem(id, "/archive", { archivedAt: new Date().toISOString(), snoozedUntil: null });
  unarchive = (id) => this.#changeItem(id, "/unarchive", { archivedAt: null });
  snooze = async (id, until) => this.#changeItem(id, "/snooze", { snoozedUntil: new Date(until).toJSON() }, { body: { until } });
  unsnooze = (id) => this.#changeItem(id, "/unsnooze", { snoozedUntil: null });
  delete = (id) => this.#changeItem(id, "", null, { method: "DELETE" });
  mute = (id) => this.#sendChange(`/${id}/mute`).then(this.#preferences.load);
  unmute = (id) => this.#sendChange(`/${id}/unmute`).then(this.#preferences.load);
  markSeen = (upTo = this.state.version) => this.#sendChange("/seen", { body: { upTo } });
  markAllRead = (upTo = this.state.version, filter = this.state.view) => this.#sendChange("/read-all", { body: { upTo, ...getFilter(filter) } });
  archiveRead = (upTo = this.state.version, { category } = this.state.view) => this.#sendChange("/archive-read", { body: { upTo, category } });
  target = (id) => this.#session.request(`/${id}/target`);

  completeAction = (id, key) =>
    this.#changeItem(id, `/actions/${encodeURIComponent(key)}`, { ...getReadFields(), completedAction: key }).catch((error) => {
      // The item was completed on another device, or has been removed.
      if ([404, 409].includes(error.status)) this.#loadItems().catch(ignoreError);
      throw error;
    });

  setMuted(scope, muted) {
    return this.#preferences.update((preferences) => getMuteFields(preferences, scope, muted));
  }

  updatePreferences = (fields) => this.#preferences.update(fields.call ? fields : () => fields);

  getPushState = async () => (await importPush()).getPushState(this.#session.request);
  disablePush = async () => (await importPush()).unsubscribeFromPush(this.#session.request);
  enablePush = async (workerUrl) => {
    const { subscribeToPush, getDefaultWorkerUrl } = await importPush();
    return subscribeToPush(this.#session.request, workerUrl ?? getDefaultWorkerUrl(this.#options.server));
  };

  #connect() {
    this.#connection = new Connection(this.#options, this.#session, {
      getResumeVersion: () => this.#resumeVersion,
      pollInbox: () => this.#pollInbox(),
      onMessage: (...message) => this.#handleMessage(...message),
      onStatus: (status, error = null) => this.#setState({ status, error }),
    });
    this.#addPageListeners(this.#connection);
  }

  #replacePreferenceStore() {
    const store = new PreferenceStore(this.#session, this.#options.tenant, (preferences) => {
      if (store === this.#preferences) this.#setState({ preferences });
    });
    this.#preferences = store;
  }

  #addPageListeners({ signal, skipDelay, closeSocket }) {
    const addListener = (name, listener, capture) => globalThis.addEventListener?.(name, listener, { signal, capture });
    addListener("online", skipDelay);
    addListener("offline", closeSocket);
    // The page is already visible on focus. Hiding the list then would discard the click that focused it.
    addListener("focus", this.retry);
    addListener("visibilitychange", () => document.hidden || this.#suspendAndRevalidate(), true);
    addListener("pageshow", ({ persisted }) => persisted && this.#suspendAndRevalidate());
    // Sends the writes that are waiting for the token source, such as markRead() for a clicked link.
    addListener("pagehide", () => this.#session.interruptRevalidation());
    const handleBroadcast = (message, isRemote) => {
      if (message !== "reset") return this.retry();
      // A fixed token cannot be fetched again, and the tab that called reset() cannot replace it.
      const { token } = this.#options;
      if (isRemote && token && !token.call) invalidatedTokens.add(token);
      this.#restartSession();
    };
    openChannel();
    listeners.add(handleBroadcast);
    signal.onabort = () => listeners.delete(handleBroadcast);
  }

  // Hides the loaded data until the token source confirms the recipient.
  #suspendAndRevalidate() {
    this.retry();
    if (this.#options.token?.call) this.#session.suspend();
  }

  #restartSession() {
    this.#session.endPushSubscription();
    this.#session.clear();
    this.retry();
  }

  #clearState(keptFields) {
    const connection = this.#connection;
    this.#store = new ItemStore({});
    this.#replacePreferenceStore();
    this.#state = INITIAL_STATE;
    this.#countVersion = 0;
    this.#changesDuringLoad = this.#resumeVersion = null;
    // After a sign-out the connection keeps its backoff. Otherwise a new one loads at once.
    if (this.#session.error) connection?.closeSocket();
    else if (connection) {
      connection.close();
      this.#connect();
    }
    this.#setState({ view: {}, ...keptFields });
    this.dispatchEvent(new Event("clear"));
  }

  #setState(fields) {
    const { error, isSuspended } = this.#session;
    this.#state = { ...this.#state, ...fields, ...(error && { status: "unauthorized", error, loading: false }) };
    const { status, view } = this.#state;
    this.state = isSuspended && !error ? { ...INITIAL_STATE, status, view } : this.#state;
    this.dispatchEvent(new Event("change"));
  }

  #publishStore(fields) {
    const { items, cursor, version } = this.#store;
    this.#setState({ items, hasMore: !!cursor, version, ...fields });
  }

  #setCount({ version, ...count }) {
    if (version < this.#countVersion) return;
    this.#countVersion = version;
    this.#setState(count);
  }

  // The user may have signed out of the host without any event reaching this page, so confirm the token first.
  #emitNotification(item) {
    if (item.read) return;
    const connection = this.#connection;
    this.#session.confirmToken().then(() => {
      // A change of recipient or tenant replaces the connection.
      if (connection && connection === this.#connection) this.dispatchEvent(new CustomEvent("notification", { detail: item }));
    }, ignoreError);
  }

  async #fetchPage(view, size, cursor) {
    await this.#session.getToken();
    const { timezone } = this.#options;
    const read = view.unread ? false : null;
    const variantParameters = this.#session.kind === "user" ? { size, read } : { pageSize: size, isRead: read };
    const query = { ...variantParameters, ...getFilter(view), archived: view.archived, snoozed: view.snoozed, cursor, timezone };
    return this.#session.request("", { query }).catch((error) => {
      if (!(timezone && this.#isBrowserTimezone && error.status === 422 && error.message.includes('"timezone"'))) throw error;
      // The browser reports Etc/Unknown, or a zone that is newer than the server's database.
      this.#options.timezone = null;
      return this.#fetchPage(view, size, cursor);
    });
  }

  // Appends one page to `existingStore`. Without it, reloads as many items as were loaded, up to MAX_RELOAD_ITEMS.
  async #loadItems(existingStore) {
    const { view, items } = this.#state;
    const store = existingStore ?? new ItemStore(view);
    const pushedChanges = (this.#changesDuringLoad = []);
    const targetCount = existingStore ? 0 : Math.min(items.length, MAX_RELOAD_ITEMS);
    try {
      do {
        const page = await this.#fetchPage(view, targetCount > PAGE_SIZE ? MAX_PAGE_SIZE : PAGE_SIZE, store.cursor);
        if (pushedChanges !== this.#changesDuringLoad) return;
        store.addPage(page);
      } while (store.cursor && store.items.length < targetCount);
    } catch (error) {
      if (pushedChanges !== this.#changesDuringLoad) return;
      this.#changesDuringLoad = null;
      this.#scheduleReload(error);
      throw error;
    }
    this.#store = store;
    this.#changesDuringLoad = null;
    const unappliedChanges = pushedChanges.filter((change) => store.applyChange(...change));
    this.#publishStore({ loading: false, error: null });
    if (unappliedChanges.length) await this.#loadItems();
  }

  // The connection retries with backoff until a reload succeeds.
  #scheduleReload(error) {
    if (error?.code === "recipient_changed") return;
    this.#resumeVersion = null;
    this.#connection?.closeSocket();
    this.#setState({ error });
  }

  async #pollInbox() {
    const connection = this.#connection;
    const isFirstPoll = this.#resumeVersion == null;
    const count = await this.#session.request("/unread-count");
    if (connection !== this.#connection) return;
    if (isFirstPoll) this.#countVersion = 0;
    this.#setCount(count);
    if (count.version === this.#resumeVersion) return;
    const { items, view } = this.#state;
    await this.refresh();
    if (connection !== this.#connection || this.#state.error) return;
    this.#resumeVersion = count.version;
    if (isFirstPoll || view !== this.#state.view) return;
    const newestSortKey = items[0] ? getSortKey(items[0]) : "";
    for (const item of this.#state.items.toReversed()) if (getSortKey(item) > newestSortKey && !view.archived && !view.snoozed) this.#emitNotification(item);
  }

  #handleMessage(subscription, body, version) {
    if (subscription === "count") {
      this.#resumeVersion = version;
      return this.#setCount(body);
    }
    // After a restore from backup, the version may have decreased.
    if (body.change === "resync") this.#countVersion = 0;
    const reload = { resync: () => this.refresh(), preferences: this.#preferences.load }[body.change];
    reload?.().catch((error) => this.#scheduleReload(error));
    const change = subscription === "item" ? { ids: [body.id], items: [body] } : body;
    this.#changesDuringLoad?.push([change, version]);
    const needsReload = this.#store.applyChange(change, version);
    if (subscription === "item") this.#emitNotification(normalizeItem(body));
    if (!this.#state.loading) this.#publishStore();
    if (needsReload && !this.#changesDuringLoad) this.#loadItems().catch(ignoreError);
  }

  async #sendChange(path, parameters = { body: {} }) {
    await this.#session.request(path, parameters);
    if (this.#connection && this.#state.status !== "live") await this.#pollInbox().catch(ignoreError);
  }

  // An optimistic update, rolled back if the request fails. Null `fields` remove the item.
  async #changeItem(id, path, fields, parameters) {
    const store = this.#store;
    const previousItem = store.getById(id);
    store.setById(id, fields && previousItem && { ...previousItem, ...fields });
    const optimisticItem = store.getById(id);
    this.#publishStore();
    try {
      await this.#sendChange(`/${id}${path}`, parameters);
    } catch (error) {
      if (store.getById(id) === optimisticItem) store.setById(id, previousItem);
      this.#publishStore();
      throw error;
    }
  }

  get kind() {
    return this.#session.kind;
  }

  get tenant() {
    return this.#options.tenant ?? null;
  }
}
