// Fields of events, requests and responses have the HTTP API's snake_case names. Timestamps in responses are RFC 3339, in UTC.

export type Kind = "user" | "account" | "personal_customer";
/** A number must be a safe integer. Responses return every id as a string. */
export type Id = string | number | bigint;
type Optional<Fields> = { [Name in keyof Fields]?: Fields[Name] | null | undefined };
type OneOrMany<Item> = Item | readonly Item[];

/** A recipient or a group. */
export interface Address {
  kind: string;
  id: Id;
}

export interface Recipient extends Address {
  kind: Kind;
}

/** The resource that a notification is about. */
export interface Ref {
  type: string;
  id: Id;
}

/** The person who caused an event. `kind` defaults to the recipient's kind. */
export interface Actor extends Optional<{ name: string; avatar: string; kind: Kind }> {
  id: Id;
}

/** The fields of an event that are the same for every type in a catalog. */
export interface CommonFields extends Optional<{
  /** The idempotency key. By default a new UUID for each call. */
  event_id: Id;
  deliver_at: Date | string;
  tenant: Id;
  /** The event replaces the recipient's notification with this key. */
  collapse_key: Id;
  /** With `collapse_key`: the notification keeps its position and read state. */
  silent: boolean;
  exclude: OneOrMany<Recipient>;
  /** A W3C trace context, which links the event to your trace. */
  traceparent: string;
}> {
  to: OneOrMany<Address>;
}

export interface TidingsEvent extends CommonFields, Optional<{
  args: Record<string, string | number | bigint | boolean | Date | null | undefined>;
  ref: Ref;
  actor: Actor;
  expires_at: Date | string;
}> {
  type: string;
}

export function user(id: Id): Recipient;
export function account(id: Id): Recipient;
export function customer(id: Id): Recipient;

/** A `pg` Client or PoolClient. A Pool, which has `totalCount`, is not accepted. */
export interface Connection {
  query(text: string, values: unknown[]): Promise<unknown>;
  totalCount?: never;
}

/** Publishes in the transaction of `connection`, and resolves to the event's id. The caller commits. */
export function publish(connection: Connection | Client, event: TidingsEvent): Promise<string>;
/** Publishes atomically, in one statement or request, and resolves to the ids. */
export function publishMany(connection: Connection | Client, events: readonly TidingsEvent[]): Promise<string[]>;
/** Validates `event`, and returns the argument for the SQL function `tidings.publish`. */
export function serializeEvent(event: TidingsEvent): string;

export interface TokenOptions {
  /** The tenants whose notifications the token grants: one id, or up to 100. */
  tenant?: OneOrMany<Id> | null | undefined;
  /** By default TIDINGS_JWT_SECRET. */
  secret?: string | undefined;
  /** By default 3,600. */
  ttlSeconds?: number | undefined;
  /** Additional claims, such as `iss` or `aud`. */
  claims?: Record<string, unknown> | undefined;
}

/** Returns an HS256 JWT. No request is made. */
export function mintToken(recipient: Recipient, options?: TokenOptions): string;

export interface ClientOptions {
  /** By default TIDINGS_URL. */
  url?: string | undefined;
  /** By default TIDINGS_API_KEY. */
  apiKey?: string | undefined;
  /** The timeout for connecting and for each read. By default 10,000. */
  timeoutMs?: number | undefined;
  /** By default 4. */
  retries?: number | undefined;
  /** The maximum delay before a retry. By default 5,000. */
  maxBackoffMs?: number | undefined;
  /** An Agent of node:http or node:https, for a private certificate authority or a proxy. */
  agent?: object | undefined;
}

export interface Outcome {
  kind: Kind;
  id: string;
  outcome: string;
  /** Absent if the catalog has no channel or webhook. */
  channels?: { channel: string; state: string; reason: string | null }[];
}

/** `recipients` covers all events with this `event_id`. The other fields describe the latest. */
export interface Trace {
  event_id: string;
  event_type: string | null;
  type: string | null;
  tenant: string | null;
  state: "pending" | "scheduled" | "done" | "rejected" | "failed" | "cancelled";
  resolution: "delivered" | "no_recipient" | null;
  reason: string | null;
  attempts: number;
  published_at: string;
  due_at: string | null;
  recipients: Outcome[];
}

/** `to` and `tenant` must be omitted or have a value, so that an unset variable cannot widen the update. */
export interface ReferenceFilter {
  type?: string | null | undefined;
  to?: OneOrMany<Recipient>;
  tenant?: Id;
}

type Priority = "LOW" | "NORMAL" | "HIGH" | "CRITICAL";

export interface NotificationFilters extends Optional<{
  /** That tenant and the notifications without one. By default all tenants. */
  tenant: Id;
  category: string;
  type: string;
  priority: Priority;
  is_read: boolean;
  archived: boolean;
  snoozed: boolean;
  ref: Ref;
  page: number;
  page_size: number;
  cursor: string;
  locale: string;
  timezone: string;
}> {}

export interface Notification {
  id: string;
  type: string;
  category: string;
  priority: Priority;
  tenant: string | null;
  /** `title` and `body` are plain text, never HTML. */
  title: string;
  body: string;
  icon: string | null;
  link: string | null;
  ref_type: string | null;
  ref_id: string | null;
  actor_count: number;
  latest_actor: { id: string; name: string; avatar: string | null } | null;
  data: Record<string, string | number | boolean>;
  actions: { key: string; label: string; style: string; link: string | null }[];
  completed_action: string | null;
  is_read: boolean;
  read_at: string | null;
  seen_at: string | null;
  archived_at: string | null;
  snoozed_until: string | null;
  expires_at: string | null;
  activity_at: string;
  created_at: string;
}

export interface NotificationPage {
  items: Notification[];
  total: number;
  page: number;
  page_size: number;
  next_cursor: string | null;
  version: number;
}

type ChannelName = "in_app" | "email" | "web_push" | "chat";

export interface ChannelPreferences {
  muted_categories: readonly string[];
  muted_types: readonly string[];
  frequency: "immediate" | "hourly" | "daily" | "weekly" | "off";
}

interface Switch {
  label: string;
  muted: boolean;
  mutable: boolean;
  inherited?: boolean;
  channels: Partial<Record<ChannelName, { muted: boolean; inherited?: boolean }>>;
}

export interface Preferences {
  muted_categories: readonly string[];
  muted_types: readonly string[];
  muted_refs: readonly { type: string; id: string; tenant?: string | null }[];
  channels: Partial<Record<ChannelName, ChannelPreferences>>;
  /** Local times, such as "22:00". */
  quiet_hours: { start: string; end: string } | null;
  timezone: string | null;
  categories: (Switch & { category: string; types: (Switch & { type: string })[] })[];
}

export interface PreferenceChanges extends Partial<Omit<Preferences, "channels" | "categories">> {
  channels?: Partial<Record<ChannelName, Partial<ChannelPreferences>>>;
}

export interface StoredRecipient {
  kind: Kind;
  id: string;
  enabled: boolean;
  deleted: boolean;
  locale: string | null;
  email: string | null;
  timezone: string | null;
  has_chat_url: boolean;
  attributes: Record<string, unknown>;
}

export interface RecipientEntry extends Recipient, Optional<{ locale: string; email: string; timezone: string; chat_url: string }> {
  enabled?: boolean;
  deleted?: boolean;
  attributes?: Record<string, unknown>;
}

export interface Member extends Recipient, Optional<{ role: string }> {}

export interface GroupEntry extends Address {
  enabled?: boolean;
  /** If absent, the stored members are kept. */
  members?: readonly Member[];
}

export interface ResourceEntry extends Ref, Optional<{ group: Address }> {}

/** An HTTP client. Its requests are outside any database transaction, and are retried after a transient error. */
export class Client {
  constructor(options?: ClientOptions);
  /** Resolves to the event's id after the server has validated and committed the event. */
  publish(event: TidingsEvent): Promise<string>;
  /** Publishes up to 1,000 events atomically. */
  publishMany(events: readonly TidingsEvent[]): Promise<string[]>;
  /** Follows pagination, so that `recipients` is complete. */
  getTrace(eventId: Id): Promise<Trace>;
  /** Cancels the event's pending deliveries and withdraws its completed ones. */
  cancel(eventId: Id): Promise<{ cancelled: number; withdrawn: number }>;
  /** Requeues the failed and rejected events with this id, and resolves to their count. */
  replay(eventId: Id): Promise<number>;
  /** Deletes the notifications about `ref`, and resolves to their count. */
  withdraw(ref: Ref, filter?: ReferenceFilter): Promise<number>;
  /** Marks the notifications about `ref` read, and resolves to their count. */
  markRead(ref: Ref, filter?: ReferenceFilter): Promise<number>;
  /** Resolves to one page of the inbox. Nothing is marked read. */
  listNotifications(recipient: Recipient, filters?: NotificationFilters): Promise<NotificationPage>;
  deleteNotification(recipient: Recipient, notificationId: Id): Promise<void>;
  /** Resolves to the counts in the order of `recipients`, across tenants unless `tenant` is provided. */
  getUnreadCounts(recipients: readonly Recipient[], options?: Optional<{ tenant: Id }>): Promise<number[]>;
  getPreferences(recipient: Recipient, options?: Optional<{ tenant: Id; locale: string }>): Promise<Preferences>;
  /** Replaces the provided preferences, and keeps the others. */
  updatePreferences(recipient: Recipient, changes: PreferenceChanges, options?: Optional<{ tenant: Id; locale: string }>): Promise<Preferences>;
  /** Rejects with NotFoundError if the directory has no entry. */
  getRecipient(recipient: Recipient): Promise<StoredRecipient>;
  /** listGroups and listMembers follow pagination. */
  listGroups(recipient: Recipient): Promise<{ kind: string; id: string; role: string | null }[]>;
  listMembers(group: Address): Promise<{ kind: Kind; id: string; role: string | null }[]>;
  /** Each entry replaces the stored entry with the same key. */
  putRecipients(entries: readonly RecipientEntry[]): Promise<void>;
  putGroups(entries: readonly GroupEntry[]): Promise<void>;
  putResources(entries: readonly ResourceEntry[]): Promise<void>;
  deleteRecipients(keys: readonly Recipient[]): Promise<void>;
  deleteGroups(keys: readonly Address[]): Promise<void>;
  deleteResources(keys: readonly Ref[]): Promise<void>;
  /** Applies `remove`, then `add`. The group is created if it does not exist. */
  changeMembers(group: Address, changes: { add?: readonly Member[]; remove?: readonly Recipient[] }): Promise<void>;
  /** Revokes every token issued to `recipient` so far. */
  revokeTokens(recipient: Recipient): Promise<void>;
  exportRecipient(recipient: Recipient): Promise<Record<string, unknown>>;
  eraseRecipient(recipient: Recipient): Promise<{ notifications: number; acts: number; events: number }>;
  deleteTenant(tenant: Id): Promise<{ notifications: number; events: number }>;
}

/** The base class of this package's errors. */
export class TidingsError extends Error {}

/** An argument is invalid. Nothing was sent. */
export class InvalidError extends TidingsError {}

/** The server rejected the request, and a retry would not help. */
export class RefusedError extends TidingsError {
  constructor(message: string, status: number, errors?: Record<string, string[]>);
  status: number;
  /** Messages by field. */
  errors: Record<string, string[]>;
}

/** HTTP 404. */
export class NotFoundError extends RefusedError {}

/** The retries are exhausted. An attempt may still have taken effect. */
export class UnavailableError extends TidingsError {
  /** After a publish, the ids that were sent. Retrying with them creates no duplicates. */
  eventIds: string[];
}

export {};
