"use client";

// tidings-widget/react. It is not bundled: it imports the package's own exports, and the application's React.

import { createContext, createElement, use, useCallback, useImperativeHandle, useLayoutEffect, useMemo, useRef, useSyncExternalStore } from "react";
import "tidings-widget";
import { TidingsClient } from "tidings-widget/client";

const MIN_REVALIDATION_INTERVAL_MS = 1000;
const ITEM_METHODS = [
  "setView", "markRead", "markUnread", "archive", "unarchive", "snooze", "unsnooze", "delete", "mute", "unmute", "completeAction",
];

const OptionsContext = createContext({});
const StoreContext = createContext(null);

// Runs a client only while a hook subscribes to it. Creating one has no side effects, so it is safe during a render.
class Store {
  #subscriberCount = 0;
  #token;

  constructor({ server = "/", ...options }) {
    // The base is never requested: it lets a relative `server` parse during server-side rendering.
    const url = new URL(server, globalThis.location?.href ?? "http://localhost");
    this.client = new TidingsClient({ ...options, server: url.href });
    this.initialState = this.client.state;
  }

  setToken = (token) => {
    this.#token = token;
    if (this.#subscriberCount) this.client.setToken(token);
  };

  subscribe = (listener) => {
    const unsubscribe = this.client.subscribe(listener);
    if (this.#subscriberCount++ === 0) {
      this.client.setToken(this.#token);
      this.client.start();
    }
    return () => {
      unsubscribe();
      if (--this.#subscriberCount === 0) this.client.stop();
    };
  };
}

// A new token function may belong to another user, so it is revalidated. An inline function is new on every render,
// and revalidation can cause a render, so a change from one function to another is throttled.
function useToken(token, setToken) {
  const source = useRef({}).current;
  useLayoutEffect(() => {
    const isFunction = typeof token === "function";
    const isThrottled = isFunction && typeof source.token === "function" && source.setToken === setToken;
    const delayMs = isThrottled ? source.appliedAt + MIN_REVALIDATION_INTERVAL_MS - performance.now() : 0;
    Object.assign(source, { token, setToken }, isFunction && { readToken: token });
    const applyToken = () => {
      source.appliedAt = performance.now();
      setToken(isFunction ? () => source.readToken() : (token ?? null));
    };
    if (delayMs <= 0) return applyToken();
    const timer = setTimeout(applyToken, delayMs);
    return () => clearTimeout(timer);
  }, [token, setToken, source]);
}

export function TidingsProvider({ server, token, kind, tenant, locale, pollInterval, children }) {
  // `tenant` is not a dependency, because setTenant() keeps the counts of a workspace switcher.
  const store = useMemo(() => new Store({ server, kind, tenant, locale, pollInterval }), [server, kind, locale, pollInterval]);
  const options = useMemo(() => ({ server, token, kind, tenant, locale, pollInterval }), [server, token, kind, tenant, locale, pollInterval]);
  useToken(token, store.setToken);
  useLayoutEffect(() => void store.client.setTenant(tenant), [store, tenant]);
  return createElement(OptionsContext, { value: options }, createElement(StoreContext, { value: store }, children));
}

function useClientState(selectValue = (state) => state) {
  const store = use(StoreContext);
  if (!store) throw new Error("Tidings: a hook must be called inside <TidingsProvider>");
  const { client, subscribe, initialState } = store;
  return [useSyncExternalStore(subscribe, () => selectValue(client.state), () => selectValue(initialState)), client];
}

export function useUnreadCount(tenant) {
  const selectCount = ({ count, tenants }) => (tenant == null ? count : Object.hasOwn(tenants, tenant) ? tenants[tenant] : 0);
  return useClientState(selectCount)[0];
}

export function useNotifications() {
  const [state, client] = useClientState();
  const methods = useMemo(() => Object.fromEntries([...ITEM_METHODS, "loadMore"].map((name) => [name, client[name].bind(client)])), [client]);
  // These take no arguments, so that they can be event handlers, and skip items that are newer than this render.
  return { ...state, ...methods, client, markAllRead: () => client.markAllRead(state.version), markSeen: () => client.markSeen(state.version) };
}

export function usePreferences() {
  const [preferences, client] = useClientState((state) => state.preferences);
  const methods = useMemo(() => ({ setMuted: client.setMuted.bind(client), updatePreferences: client.updatePreferences }), [client]);
  return { preferences, ...methods };
}

function useElement(tagName, props) {
  const {
    ref, token, labels, icons, tokenUrl, locale, pollInterval, tenant, categories, onNavigate, onNotification, onAction, onChange, ...attributes
  } = { ...use(OptionsContext), ...props };
  const elementRef = useRef(null);
  useImperativeHandle(ref, () => elementRef.current, []);
  // Set as properties, so that the token is never in the server's HTML. Hydration would not set them.
  useToken(token, useCallback((source) => void (elementRef.current.token = source), []));
  useLayoutEffect(() => void Object.assign(elementRef.current, { labels, icons }), [labels, icons]);
  useLayoutEffect(() => {
    const controller = new AbortController();
    for (const [name, listener] of Object.entries({ navigate: onNavigate, notification: onNotification, action: onAction, change: onChange })) {
      if (listener) elementRef.current.addEventListener(`tidings-${name}`, listener, { signal: controller.signal });
    }
    return () => controller.abort();
  }, [onNavigate, onNotification, onAction, onChange]);
  return createElement(tagName, {
    ...attributes,
    ref: elementRef,
    tenant: tenant?.toString(),
    lang: attributes.lang ?? locale,
    categories: categories?.join(","),
    "token-url": tokenUrl,
    "poll-interval": pollInterval && pollInterval / 1000,
  });
}

export function TidingsInbox(props) {
  return useElement("tidings-inbox", props);
}

export function TidingsPreferences(props) {
  return useElement("tidings-preferences", props);
}
