// The new notifications that are shown as toasts and announced to screen readers.

const TOAST_DURATION_MS = 6000;
const ANNOUNCE_DEBOUNCE_MS = 700;

export class ToastQueue {
  items = new Map();
  // The items in the ARIA live region. Debounced, so that a burst is announced once.
  announcedItems = [];
  #onChange;
  #isPaused;
  #announceTimer;
  #expiryTimer;

  constructor(onChange, isPaused) {
    this.#onChange = onChange;
    this.#isPaused = isPaused;
  }

  add(item) {
    this.items.set(item.id, item);
    clearTimeout(this.#announceTimer);
    this.#announceTimer = setTimeout(() => {
      this.announcedItems = [...this.items.values()];
      this.#onChange();
    }, ANNOUNCE_DEBOUNCE_MS);
    this.#scheduleExpiry();
  }

  // Updates each toast in place, and closes those whose item is no longer unread in the inbox.
  synchronize(getItem) {
    for (const id of this.items.keys()) {
      const item = getItem(id);
      if (item && !item.read && !item.archivedAt && !item.snoozedUntil) this.items.set(id, item);
      else this.dismiss(id);
    }
  }

  dismiss(id) {
    if (id) this.items.delete(id);
    else this.items.clear();
    this.announcedItems = [];
    this.#onChange();
  }

  #scheduleExpiry() {
    clearTimeout(this.#expiryTimer);
    this.#expiryTimer = setTimeout(() => (this.#isPaused() ? this.#scheduleExpiry() : this.dismiss()), TOAST_DURATION_MS);
    this.#onChange();
  }
}
