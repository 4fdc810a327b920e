// Importing this defines <tidings-inbox> and <tidings-preferences>.

import { TidingsClient } from "./client.js";
import { TidingsInbox, TidingsPreferences } from "./elements/elements.js";

for (const [name, elementClass] of Object.entries({ "tidings-inbox": TidingsInbox, "tidings-preferences": TidingsPreferences })) {
  if (globalThis.customElements && !customElements.get(name)) customElements.define(name, elementClass);
}

export { TidingsClient, TidingsInbox, TidingsPreferences };
