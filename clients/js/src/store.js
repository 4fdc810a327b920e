// The loaded items of one inbox view. Pages and pushed changes may arrive in any order:
// each carries the inbox version, and an older version of an item never replaces a newer one.

export function normalizeItem({ isRead, expiredAt, ...item }) {
  return { link: null, actorCount: 0, latestActor: null, snoozedUntil: null, read: isRead, expiresAt: expiredAt, ...item };
}

// Matches the server's order, (activityAt, id). It is a string because a Date would lose the microseconds.
export const getSortKey = (item) => item.activityAt.slice(0, -1).padEnd(26, ".000000") + item.id.padStart(20);

export const getReadFields = () => ({ read: true, readAt: new Date().toISOString() });
export const UNREAD_FIELDS = { read: false, readAt: null };

// `ref` is an entry of the preferences' mutedRefs.
export const isItemOfReference = (item, ref) => item.refType === ref.type && item.refId === ref.id && item.tenant === (ref.tenant ?? null);

function isInView(item, view) {
  const isInList = view.snoozed ? item.snoozedUntil : !item.snoozedUntil && !item.archivedAt === !view.archived;
  const matchesFilters = ["category", "refType", "refId"].every((key) => !view[key] || item[key] === `${view[key]}`);
  return isInList && matchesFilters && !(view.unread && item.read);
}

export class ItemStore {
  #itemsById = new Map();
  #versionsById = new Map();
  #firstPageVersion;
  #minSortKey = "";
  cursor;
  version = 0;

  constructor(view) {
    this.view = view;
  }

  get items() {
    return [...this.#itemsById.values()]
      .filter((item) => isInView(item, this.view))
      .map((item) => [getSortKey(item), item])
      // An item below the last loaded page is hidden until its own page loads, so that the list has no gap.
      .filter(([sortKey]) => sortKey >= this.#minSortKey)
      .sort(([a], [b]) => (a < b ? 1 : -1))
      .map(([, item]) => item);
  }

  getById(id) {
    return this.#itemsById.get(id);
  }

  // Without `version`, this is an optimistic update, which the next server data replaces. Without `item`, it deletes.
  setById(id, item, version) {
    if (version < this.#versionsById.get(id)) return;
    if (version) this.#versionsById.set(id, version);
    if (item) this.#itemsById.set(id, item);
    else this.#itemsById.delete(id);
  }

  addPage({ items, nextCursor, version }) {
    if (this.#firstPageVersion == null) this.#firstPageVersion = this.version = version;
    for (const item of items) this.setById(item.id, normalizeItem(item), version);
    this.cursor = nextCursor;
    this.#minSortKey = nextCursor ? getSortKey(items.at(-1)) : "";
  }

  // Returns true if the change adds items to the view that are not loaded, which requires a reload.
  applyChange({ change, ids = [], items = [] }, version) {
    if (version <= this.#firstPageVersion) return;
    if (version) this.version = Math.max(this.version, version);
    const fields = {
      read: getReadFields(),
      unread: UNREAD_FIELDS,
      archived: { archivedAt: new Date().toISOString(), snoozedUntil: null },
    }[change];
    const entersView = { unread: this.view.unread, archived: this.view.archived }[change];
    // The frame does not have the end of the snooze.
    let needsReload = change === "snoozed" && this.view.snoozed;
    for (const id of ids) {
      const storedItem = this.getById(id);
      const pushedItem = items.find((item) => item.id === id);
      if (!fields) this.setById(id, pushedItem && normalizeItem(pushedItem), version);
      else if (storedItem) this.setById(id, { ...storedItem, ...fields }, version);
      else needsReload = entersView;
    }
    return needsReload;
  }
}
