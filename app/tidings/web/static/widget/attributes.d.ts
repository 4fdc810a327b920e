// The attributes and properties that a framework's template can set. react.d.ts and vue.d.ts share them.

import type { Kind, Labels, Token } from "./tidings.js";

type Optional<Fields> = { [Name in keyof Fields]?: Fields[Name] | undefined };

export type ElementAttributes = Optional<{
  server: string;
  token: Token;
  "token-url": string;
  kind: Kind;
  tenant: string | number | null;
  theme: "light" | "dark";
  /** In seconds. */
  "poll-interval": number | string;
  labels: Labels;
}>;

export type InboxAttributes = ElementAttributes & Optional<{
  /** The names of the categories that have a tab, separated by commas. */
  categories: string;
  toasts: boolean;
  persistent: boolean;
  inline: boolean;
  icons: Record<string, string>;
}>;
