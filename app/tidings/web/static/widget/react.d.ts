import type { DetailedHTMLProps, HTMLAttributes, ReactElement, ReactNode, RefAttributes } from "react";

import type { ElementAttributes, InboxAttributes } from "./attributes.js";
import type { Kind, Preferences, State, TidingsClient, TidingsEvents, Token } from "./tidings.js";

export type { Item, Preferences, State, Token, View } from "./tidings.js";

type InboxElement = HTMLElementTagNameMap["tidings-inbox"];
type PreferencesElement = HTMLElementTagNameMap["tidings-preferences"];
type Listener<Name extends keyof TidingsEvents> = ((event: TidingsEvents[Name]) => void) | undefined;
type ElementListeners = { [Name in keyof TidingsEvents as `on${Name}`]?: Listener<Name> };

export interface ProviderProps {
  /** The base URL of Tidings. By default the page's origin. */
  server?: string | undefined;
  token: Token | undefined;
  kind?: Kind | undefined;
  tenant?: string | number | null | undefined;
  locale?: string | undefined;
  /** In milliseconds. */
  pollInterval?: number | undefined;
  children?: ReactNode;
}

interface ElementProps extends Partial<ProviderProps>, Pick<ElementAttributes, "theme" | "labels">, Omit<HTMLAttributes<HTMLElement>, "onChange"> {
  tokenUrl?: string | undefined;
  onChange?: Listener<"tidings-change">;
}

export interface InboxProps extends ElementProps, Pick<InboxAttributes, "toasts" | "persistent" | "inline" | "icons">, RefAttributes<InboxElement> {
  /** The categories that have a tab. By default all. */
  categories?: readonly string[] | undefined;
  onNavigate?: Listener<"tidings-navigate">;
  onNotification?: Listener<"tidings-notification">;
  onAction?: Listener<"tidings-action">;
}

export interface PreferencesProps extends ElementProps, RefAttributes<PreferencesElement> {}

type ItemMethod =
  | "setView" | "loadMore" | "markRead" | "markUnread" | "archive" | "unarchive" | "snooze" | "unsnooze" | "delete" | "mute" | "unmute"
  | "completeAction";

export interface Notifications extends State, Pick<TidingsClient, ItemMethod> {
  client: TidingsClient;
  /** markAllRead and markSeen skip items that are newer than this render. */
  markAllRead: () => Promise<void>;
  markSeen: () => Promise<void>;
}

/** Provides one client to the hooks below it, and its props as defaults to the components below it. */
export function TidingsProvider(props: ProviderProps): ReactElement;
export function TidingsInbox(props: InboxProps): ReactElement;
export function TidingsPreferences(props: PreferencesProps): ReactElement;

/** 0 on a server and until the count has loaded. With `tenant`, that tenant's count, for a workspace switcher. */
export function useUnreadCount(tenant?: string | number): number;
/** All callers under one provider share the view. */
export function useNotifications(): Notifications;
/** `preferences` is null on a server and until it has loaded. */
export function usePreferences(): { preferences: Preferences | null } & Pick<TidingsClient, "setMuted" | "updatePreferences">;

declare module "react" {
  namespace JSX {
    interface IntrinsicElements {
      "tidings-inbox": DetailedHTMLProps<HTMLAttributes<InboxElement>, InboxElement> & InboxAttributes & ElementListeners;
      "tidings-preferences": DetailedHTMLProps<HTMLAttributes<PreferencesElement>, PreferencesElement> & ElementAttributes & ElementListeners;
    }
  }
}
