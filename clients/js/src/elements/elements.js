// The public interfaces of the custom elements. Each delegates to a controller.

import { TidingsClient } from "../client.js";
import { InboxController } from "./inbox-controller.js";
import { PreferencesController } from "./preferences-controller.js";

const CONTROLLER = Symbol();
const PROPERTIES = ["token", "labels", "icons"];

// HTMLElement is undefined during server-side rendering.
class TidingsElement extends (globalThis.HTMLElement ?? Object) {
  static observedAttributes = ["server", "kind", "lang", "token", "token-url", "tenant", "poll-interval", "categories", "inline"];

  static {
    for (const name of PROPERTIES) {
      Object.defineProperty(this.prototype, name, {
        get() {
          return this[CONTROLLER].properties[name];
        },
        set(value) {
          this[CONTROLLER].properties[name] = value;
          this.attributeChangedCallback();
        },
      });
    }
  }

  constructor(controllerClass) {
    super();
    this[CONTROLLER] = new controllerClass(this);
    // Properties set before the element was upgraded would shadow the accessors.
    for (const name of [...PROPERTIES, "open", "tenant"].filter((key) => Object.hasOwn(this, key))) {
      const value = this[name];
      delete this[name];
      this[name] = value;
    }
  }

  get client() {
    return this[CONTROLLER].client;
  }

  get tenant() {
    return this.getAttribute("tenant");
  }

  set tenant(tenant) {
    if (tenant == null) this.removeAttribute("tenant");
    else this.setAttribute("tenant", tenant);
  }

  reset() {
    TidingsClient.reset();
  }

  connectedCallback() {
    this[CONTROLLER].connect();
    this.attributeChangedCallback();
  }

  disconnectedCallback() {
    this[CONTROLLER].disconnect();
    this.attributeChangedCallback();
  }

  // Deferred, because frameworks set attributes and properties one at a time.
  attributeChangedCallback() {
    queueMicrotask(() => this[CONTROLLER].configure());
  }
}

export class TidingsInbox extends TidingsElement {
  constructor() {
    super(InboxController);
  }

  get open() {
    return this[CONTROLLER].isOpen;
  }

  set open(isOpen) {
    this[CONTROLLER].setOpen(!!isOpen);
  }
}

export class TidingsPreferences extends TidingsElement {
  constructor() {
    super(PreferencesController);
  }
}
