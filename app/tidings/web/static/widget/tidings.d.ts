import type { Action, Item, State, Target, TidingsClient, Token } from "./client.js";

export * from "./client.js";

type PlainLabel =
  | "title" | "all" | "unread" | "archived" | "markRead" | "markUnread" | "readAll" | "archive" | "unarchive"
  | "snooze" | "preferences" | "alwaysOn" | "back" | "close" | "high" | "critical" | "more" | "loading" | "empty"
  | "caughtUp" | "offline" | "unauthorized" | "disabled" | "error" | "retry" | "failed" | "unavailable" | "snoozed"
  | "unsnooze" | "options" | "delete" | "mute" | "unmute" | "archiveRead" | "undo" | "didSnooze" | "didArchive"
  | "didDelete" | "didMute" | "didReadAll" | "completed" | "inApp" | "email" | "webPush" | "chat" | "frequency"
  | "immediate" | "hourly" | "daily" | "weekly" | "off" | "quietHours" | "quietHoursHint" | "start" | "end"
  | "timezone" | "mutedThreads" | "push" | "pushDenied";

/** A label with a placeholder, such as "{count}", can also be a function of that value. */
export type Labels = Partial<
  Record<PlainLabel, string> &
    Record<"bell" | "many" | "showNew", string | ((count: number) => string)> &
    Record<"snoozedUntil" | "emptyView" | "showUnread", string | ((text: string) => string)>
>;

declare class TidingsElement extends HTMLElement {
  token: Token | null | undefined;
  labels: Labels | undefined;
  /** Reflects the attribute. */
  tenant: string | null;
  /** Null without a token. It is replaced when the server, the kind or the language changes. */
  readonly client: TidingsClient | null;
  /** Call after a sign-out or sign-in. Clears every inbox in every tab of this origin; each reads its token again. */
  reset(): void;
}

export class TidingsInbox extends TidingsElement {
  /** Icon names to SVG path data: outlines in a 24×24 viewBox. */
  icons: Record<string, string> | undefined;
  open: boolean;
}

export class TidingsPreferences extends TidingsElement {}

export interface TidingsEvents {
  /** preventDefault() stops the widget from completing the action, or from following its link. */
  "tidings-action": CustomEvent<{ item: Item; action: Action }>;
  /** preventDefault() stops the browser from following the link. */
  "tidings-navigate": CustomEvent<{ item: Item; link: string | null; target: Target | null }>;
  /** preventDefault() suppresses the toast and the screen reader announcement. */
  "tidings-notification": CustomEvent<{ item: Item }>;
  "tidings-change": CustomEvent<State>;
}

declare global {
  interface HTMLElementTagNameMap {
    "tidings-inbox": TidingsInbox;
    "tidings-preferences": TidingsPreferences;
  }
  interface GlobalEventHandlersEventMap extends TidingsEvents {}
}
