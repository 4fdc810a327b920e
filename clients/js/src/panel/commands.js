// What the panel's controls do: changes with their Undo, clicks on items, and action buttons.

import { getReadFields } from "../store.js";

// The browser handles a click that opens a new tab or window.
const opensNewTab = (event) => event.button || event.ctrlKey || event.metaKey || event.shiftKey;

const isCounted = (item) => !item.read && !item.archivedAt && !item.snoozedUntil;

function setCount(state, count) {
  return { ...state, count, displayCount: count > 99 ? "99+" : `${count}` };
}

// `initialCount` is the unread count at the click. A lower count may already reflect the deletion.
function applyDelete(state, deletedItem, initialCount) {
  const listedItem = state.items.find(({ id }) => id === deletedItem.id);
  const isInCount = listedItem ? isCounted(listedItem) : isCounted(deletedItem) && state.count >= initialCount;
  return setCount({ ...state, items: state.items.filter((item) => item !== listedItem) }, Math.max(0, state.count - isInCount));
}

// `snapshot` is the state that was rendered at the click.
function applyReadAll(state, snapshot) {
  const { category } = snapshot.view;
  const newestTime = new Date(snapshot.items[0]?.activityAt);
  const isCovered = (item) => isCounted(item) && new Date(item.activityAt) <= newestTime && (!category || item.category === category);
  const items = state.items.map((item) => (isCovered(item) ? { ...item, ...getReadFields() } : item));
  const readCount = category ? state.items.filter(isCovered).length : snapshot.count;
  const visibleItems = state.view.unread ? items.filter((item) => !item.read) : items;
  return setCount({ ...state, items: visibleItems, hasMore: state.hasMore && !state.view.unread }, Math.max(0, state.count - readCount));
}

export class Commands {
  #controller;
  #panel;

  constructor(controller, panel) {
    this.#controller = controller;
    this.#panel = panel;
  }

  get #client() {
    return this.#controller.client;
  }

  // Sends `change` now. With `label`, offers `revert` as its Undo.
  #run(change, label, revert) {
    const { undo } = this.#panel;
    this.#panel.activation = null;
    undo.commit();
    const request = change();
    if (label) undo.offerRevert(label, request, revert);
    this.#controller.reportFailure(request);
  }

  markRead = ({ id }) => this.#run(() => this.#client.markRead(id));
  markUnread = ({ id }) => this.#run(() => this.#client.markUnread(id));
  unarchive = ({ id }) => this.#run(() => this.#client.unarchive(id));
  unsnooze = ({ id }) => this.#run(() => this.#client.unsnooze(id));
  unmute = ({ id }) => this.#run(() => this.#client.unmute(id));
  mute = ({ id }) => this.#run(() => this.#client.mute(id), "didMute", () => this.#client.unmute(id));
  archive = ({ id }) => this.#run(() => this.#client.archive(id), "didArchive", () => this.#client.unarchive(id));
  snooze = ({ id }, until) => this.#run(() => this.#client.snooze(id, until), "didSnooze", () => this.#client.unsnooze(id));
  archiveRead = ({ version, view }) => this.#run(() => this.#client.archiveRead(version, view));

  // The server cannot revert a deletion.
  delete(item) {
    const client = this.#client;
    const { count } = client.state;
    this.#panel.activation = null;
    this.#panel.undo.offerCancel("didDelete", () => client.delete(item.id), (state) => applyDelete(state, item, count));
  }

  // Limited to the rendered version, so that later notifications stay unread.
  async markAllRead(snapshot) {
    const client = this.#client;
    const { tenant } = client;
    const { version, view, count } = snapshot;
    const sendReadAll = () => client.markAllRead(version, view);
    const loadedItems = snapshot.items.filter((item) => !item.read);
    const page =
      snapshot.hasMore && loadedItems.length < count
        ? await this.#controller.reportFailure(client.fetchItems({ ...view, unread: true }))
        : { items: loadedItems };
    if (!page || tenant !== client.tenant) return;
    // Reverting takes one request per item, so for more than a page the request is deferred instead.
    if (page.hasMore) this.#panel.undo.offerCancel("didReadAll", sendReadAll, (state) => applyReadAll(state, snapshot));
    else this.#run(sendReadAll, "didReadAll", () => Promise.all(page.items.map(({ id }) => client.markUnread(id))));
  }

  async activateItem(item, link, event) {
    const client = this.#client;
    const { reportFailure, toastQueue } = this.#controller;
    const hasTarget = client.kind === "account" && item.refType;
    const { activation: previous } = this.#panel;
    if (previous?.item.id === item.id && !previous.isUnavailable) return;
    if (!item.read) reportFailure(client.markRead(item.id));
    toastQueue.dismiss(item.id);
    if (link && opensNewTab(event)) return;
    if (!hasTarget) return this.#navigate({ item, link, target: null }, event);

    const activation = (this.#panel.activation = { item: { ...item, read: true } });
    const target = await reportFailure(client.target(item.id));
    if (activation !== this.#panel.activation) return;
    this.#panel.update({ activation: null });
    if (target?.available) return this.#navigate({ item, link, target }, event);
    this.#controller.setOpen(!this.#controller.isInline);
    if (target) this.#panel.update({ activation: { ...activation, isUnavailable: true } });
  }

  activateAction(item, action, link, event) {
    if (link && opensNewTab(event)) return;
    if (!this.#controller.emitEvent("action", { item, action })) return event.preventDefault();
    if (link) return this.#navigate({ item, link, target: null }, event);
    // After a 409, the reloaded item shows the action that was completed first.
    const ignoreConflict = (error) => error.status === 409 || Promise.reject(error);
    this.#run(() => this.#client.completeAction(item.id, action.key).catch(ignoreConflict));
  }

  async #navigate(detail, event) {
    const controller = this.#controller;
    const { link } = detail;
    const historyRemoval = this.#panel.historyEntry.remove();
    if (historyRemoval) {
      event.preventDefault();
      await historyRemoval;
    }
    const isHandledByHost = !controller.emitEvent("navigate", detail);
    if (isHandledByHost) event.preventDefault();
    else if (link && event.defaultPrevented) location.assign(link);
    if ((isHandledByHost || link) && !controller.getBooleanAttribute("persistent")) controller.setOpen(false);
  }
}
