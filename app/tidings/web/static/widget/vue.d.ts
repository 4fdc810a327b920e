// Importing tidings-widget/vue defines the elements, and declares them to Vue's template checker.

import type { HTMLAttributes, PublicProps } from "vue";

import type { ElementAttributes, InboxAttributes } from "./attributes.js";
import type { TidingsEvents } from "./tidings.js";

export * from "./tidings.js";

// The checker converts the names of attributes and listeners to camelCase.
type CamelCase<Name> = Name extends `${infer First}-${infer Rest}` ? `${First}${Capitalize<CamelCase<Rest>>}` : Name;
type Listeners = { [Name in keyof TidingsEvents as CamelCase<`on-${Name}`>]?: (event: TidingsEvents[Name]) => void };
type CustomElement<Element, Attributes> = new () => Element & {
  $props: { [Name in keyof Attributes as CamelCase<Name>]: Attributes[Name] } & Listeners & HTMLAttributes & PublicProps;
};

declare module "vue" {
  interface GlobalComponents {
    "tidings-inbox": CustomElement<HTMLElementTagNameMap["tidings-inbox"], InboxAttributes>;
    "tidings-preferences": CustomElement<HTMLElementTagNameMap["tidings-preferences"], ElementAttributes>;
  }
}
