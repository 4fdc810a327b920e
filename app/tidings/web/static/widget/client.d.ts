export type Kind = "user" | "account" | "personal_customer";

/**
 * A JWT, or a function that returns the JWT of the user who is signed in now. It is called often.
 * null, undefined or an error with `status` 401 or 403 means "signed out". Any other error keeps the last token.
 */
export type Token = string | null | (() => string | null | undefined | Promise<string | null | undefined>);

export type Status = "connecting" | "live" | "polling" | "offline" | "unauthorized";

export interface Options {
  /** The base URL of Tidings, such as "https://tidings.example.com". */
  server: string;
  token: Token;
  /** By default the token's kind. */
  kind?: Kind;
  /** The language of titles, bodies and labels. By default the browser's. */
  locale?: string;
  /** Narrows the inbox to one tenant that the token grants, plus the notifications without a tenant. */
  tenant?: string | null;
  /** The IANA time zone of the times in titles and bodies. By default the browser's; null selects the recipient's setting. */
  timezone?: string | null;
  /** The maximum delay between polls or retries, in milliseconds. By default 15,000. */
  pollInterval?: number;
}

export interface Action {
  key: string;
  label: string;
  style: "primary" | "secondary" | "danger";
  /** An action with a link only navigates. */
  link: string | null;
}

/** The same shape for all three kinds. Timestamps are RFC 3339, in UTC. */
export interface Item {
  id: string;
  tenant: string | null;
  type: string;
  category: string;
  priority: "LOW" | "NORMAL" | "HIGH" | "CRITICAL";
  /** Plain text, never HTML. */
  title: string;
  /** Plain text, never HTML. */
  body: string;
  icon: string | null;
  link: string | null;
  refType: string | null;
  refId: string | null;
  /** The arguments that the type exposes, with their keys unchanged. */
  data: Record<string, unknown>;
  actions: Action[];
  /** The key of the action that the recipient chose. */
  completedAction: string | null;
  actorCount: number;
  latestActor: { id: string; name: string; avatar: string | null } | null;
  read: boolean;
  readAt: string | null;
  /** As of when the item was loaded or pushed. */
  seenAt: string | null;
  archivedAt: string | null;
  snoozedUntil: string | null;
  expiresAt: string | null;
  activityAt: string;
  createdAt: string;
}

export interface Filter {
  /** The category name in the catalog. Not supported for personal customers. */
  category?: string;
  /** Set both, to select the items about one resource. */
  refType?: string;
  refId?: string;
}

export interface View extends Filter {
  unread?: boolean;
  archived?: boolean;
  snoozed?: boolean;
}

export interface Target {
  targetType: string | null;
  targetId: string | null;
  targetKey: string | null;
  available: boolean;
}

export interface Switch {
  label: string;
  muted: boolean;
  mutable: boolean;
  /** With a tenant: it is muted for all tenants, so it cannot be unmuted in this one. */
  inherited?: boolean;
  /** The channels that carry it, and whether each one's own mutes cover it. */
  channels: Partial<Record<Channel, { muted: boolean; inherited?: boolean }>>;
}

export type Channel = "in_app" | "email" | "web_push" | "chat";

export interface ChannelPreferences {
  mutedCategories: string[];
  mutedTypes: string[];
  frequency: "immediate" | "hourly" | "daily" | "weekly" | "off";
}

/** The fields that are omitted stay unchanged. */
export interface PreferenceFields {
  mutedCategories?: string[];
  mutedTypes?: string[];
  mutedRefs?: { type: string; id: string; tenant?: string | null }[];
  channels?: Partial<Record<Channel, Partial<ChannelPreferences>>>;
  /** Local times, such as "22:00". */
  quietHours?: { start: string; end: string } | null;
  timezone?: string | null;
}

export type PushState = "unavailable" | "denied" | "unsubscribed" | "subscribed";

export interface Preferences extends Required<PreferenceFields> {
  /** `in_app`, and each channel that the catalog declares. */
  channels: Partial<Record<Channel, ChannelPreferences>>;
  categories: (Switch & { category: string; types: (Switch & { type: string })[] })[];
}

export type Failure = Error & {
  /** The HTTP status, if there was a response. */
  status?: number;
  /** "disabled": the recipient is disabled or deleted. "recipient_changed": the call was made for a previous recipient. */
  code?: "disabled" | "recipient_changed" | "tenant_not_granted";
};

/** Immutable: every change creates a new object. */
export interface State {
  readonly status: Status;
  readonly error: Failure | null;
  readonly view: View;
  /** The loaded items of the view, newest first. */
  readonly items: readonly Item[];
  readonly hasMore: boolean;
  /** True until the view's first page has loaded, and while a page that is shown again revalidates its token. */
  readonly loading: boolean;
  /** The inbox version that `items` reflects. */
  readonly version: number;
  readonly count: number;
  readonly displayCount: string;
  readonly unseenCount: number;
  /** The unread count of each tenant that the token grants. */
  readonly tenants: Readonly<Record<string, number>>;
  readonly preferences: Preferences | null;
}

/** Methods that return a promise reject with a Failure. */
export class TidingsClient extends EventTarget {
  constructor(options: Options);
  /** Like the instance method, for a page that has no client. */
  static reset(): void;
  readonly state: State;
  /** Undefined until the first token is accepted. */
  readonly kind: Kind | undefined;
  readonly tenant: string | null;
  /** Calls the listener after every change, until the returned function is called. */
  subscribe: (listener: (state: State) => void) => () => void;
  start(): this;
  stop(): void;
  /** A token of another recipient clears the state and loads that recipient's inbox. */
  setToken(token: Token): void;
  /** Clears the state, except `tenants`, and loads that tenant's inbox. Null selects all granted tenants. */
  setTenant(tenant: string | null): void;
  /** Reads the token again, and ends the delay before the next poll or connection attempt. */
  retry: () => Promise<void>;
  /** Call after a sign-out or sign-in. Clears every client in every tab of this origin; each reads its token again. */
  reset: () => void;
  setView(view: View): Promise<void>;
  refresh(): Promise<void>;
  loadMore(): Promise<void>;
  /** An item that was loaded or pushed, even if it is outside the view. */
  getItem: (id: string) => Item | undefined;
  /** The first 50 items of any view. It does not change `state`. */
  fetchItems(view: View): Promise<{ items: Item[]; hasMore: boolean }>;
  markRead: (id: string) => Promise<void>;
  markUnread: (id: string) => Promise<void>;
  archive: (id: string) => Promise<void>;
  unarchive: (id: string) => Promise<void>;
  snooze: (id: string, until: Date | string) => Promise<void>;
  unsnooze: (id: string) => Promise<void>;
  delete: (id: string) => Promise<void>;
  /** Mutes the item's reference. */
  mute: (id: string) => Promise<void>;
  unmute: (id: string) => Promise<void>;
  /** Records the choice and marks the item read. Rejects with status 409 if another action was completed. */
  completeAction: (id: string, key: string) => Promise<void>;
  /** These three skip items newer than version `upTo`, by default `state.version`. Null skips none. */
  markSeen: (upTo?: number | null) => Promise<void>;
  /** `filter` is by default that of the view. */
  markAllRead: (upTo?: number | null, filter?: Filter) => Promise<void>;
  archiveRead: (upTo?: number | null, filter?: Pick<Filter, "category">) => Promise<void>;
  /** For accounts only. */
  target: (id: string) => Promise<Target>;
  /** Without `channel`, for all channels. */
  setMuted(scope: ({ category: string } | { type: string }) & { channel?: Channel }, muted: boolean): Promise<void>;
  /** A function is called more than once, the last time with the stored preferences. */
  updatePreferences: (fields: PreferenceFields | ((preferences: Preferences) => PreferenceFields)) => Promise<void>;
  getPushState: () => Promise<PushState>;
  /** Call it from a click handler, because it may ask for permission. */
  enablePush: (workerUrl?: string) => Promise<PushState>;
  disablePush: () => Promise<PushState>;
  addEventListener(
    type: "notification",
    listener: (event: CustomEvent<Item>) => void,
    options?: boolean | AddEventListenerOptions,
  ): void;
  addEventListener(...args: Parameters<EventTarget["addEventListener"]>): void;
}
