// The state of the open panel, and its layout: header, tabs, and the list or the preferences.

import { ignoreError } from "../api.js";
import { h } from "../ui/dom.js";
import { BACK_ICON, renderIconButton } from "../ui/icons.js";
import { renderNotice, renderPlaceholder } from "../ui/placeholders.js";
import { Commands } from "./commands.js";
import { HistoryEntry } from "./history-entry.js";
import { ICONS } from "./icons.js";
import { trapFocus } from "./keyboard.js";
import { ListViewport } from "./list-viewport.js";
import { renderList, renderNewItemsButton } from "./list.js";
import { renderMenuButton } from "./menu.js";
import { renderTabs, revealSelectedTab } from "./tabs.js";
import { createTimeFormatter } from "./time-format.js";
import { renderToasts } from "./toasts.js";
import { UndoOffer, renderUndoOffer } from "./undo.js";

export class Panel {
  showsPreferences = false;
  // The key of the open menu.
  menuKey = null;
  // {item, isUnavailable} of the last click on an item that has a target.
  activation = null;
  #controller;
  #timeFormatter;

  constructor(controller) {
    const { root } = controller;
    this.#controller = controller;
    this.undo = new UndoOffer(controller);
    this.commands = new Commands(controller, this);
    this.viewport = new ListViewport(controller);
    this.historyEntry = new HistoryEntry(() => controller.setOpen(false));
    root.addEventListener("keydown", (event) => this.#handleKey(event));
    const closeMenuIfOutside = ({ target }) => this.menuKey && !target.closest(".menu, [aria-expanded=true]") && this.update({ menuKey: null });
    for (const name of ["pointerdown", "focusin", "wheel"]) root.addEventListener(name, closeMenuIfOutside, { passive: true });
    root.addEventListener("scroll", ({ target }) => target.matches(".content") && this.menuKey && controller.scheduleRender(), true);
  }

  // Called when the panel opens or closes, and when the recipient or the tenant changes.
  reset() {
    this.undo.commit();
    this.showsPreferences = false;
    this.menuKey = this.activation = null;
  }

  update(fields, focusSelector) {
    Object.assign(this, fields);
    this.#controller.render(focusSelector);
  }

  // Returns whether a menu was open.
  closeMenu() {
    const menuButton = this.#controller.root.querySelector(".menu")?.previousSibling;
    menuButton?.focus({ preventScroll: true });
    if (this.menuKey) this.update({ menuKey: null });
    return !!menuButton;
  }

  selectView(view) {
    this.menuKey = this.activation = null;
    this.#controller.client.setView(view).catch(ignoreError);
  }

  // Returns a function to call after the DOM is patched.
  preparePatch() {
    const restoreViewport = this.viewport.savePosition();
    return () => {
      this.historyEntry.setActive(this.#controller.isModal);
      restoreViewport();
      revealSelectedTab(this.#controller.root);
    };
  }

  #handleKey(event) {
    const { isModal, root } = this.#controller;
    if (event.key === "Tab" && isModal) trapFocus(root.querySelector(".panel"), event);
    // The Undo button follows every row in the tab order.
    if (event.key === "z" && (event.ctrlKey || event.metaKey) && this.undo.current) {
      event.preventDefault();
      this.undo.undo();
    }
  }

  #extendContext(ui) {
    const { locale } = this.#controller;
    if (this.#timeFormatter?.locale !== locale) this.#timeFormatter = createTimeFormatter(locale);
    return { ...ui, panel: this, commands: this.commands, timeFormatter: this.#timeFormatter };
  }

  renderToasts(ui) {
    return renderToasts(this.#extendContext(ui));
  }

  render(baseContext, closeButton) {
    const ui = this.#extendContext(baseContext);
    const { t, state } = ui;
    const isSignedIn = state.status !== "unauthorized";
    const showsPreferences = isSignedIn && this.showsPreferences;
    const showsList = isSignedIn && !showsPreferences;
    return [
      h(
        "div.header",
        {},
        showsPreferences && renderIconButton("back", t("back"), BACK_ICON, () => this.update({ showsPreferences: false }, ".preferences")),
        h("h2.heading", { id: "heading" }, t(showsPreferences ? "preferences" : "title")),
        showsList && this.#renderTools(ui),
        closeButton,
      ),
      showsList && renderTabs(ui),
      renderNotice(ui),
      showsList && renderNewItemsButton(ui),
      h(
        "div.content",
        // Keyed by view, so that switching tabs resets the scroll position.
        showsList ? { key: state.view, role: "tabpanel", "aria-labelledby": "tab" } : {},
        renderPlaceholder(ui) ?? (showsPreferences ? this.#controller.renderPreferences(ui) : renderList(ui)),
      ),
      renderUndoOffer(ui),
    ];
  }

  #renderTools(ui) {
    const { t, state, commands } = ui;
    const isInbox = !state.loading && !state.view.archived && !state.view.snoozed;
    const canReadAll = isInbox && state.count > 0;
    return [
      renderIconButton("read-all", t("readAll"), ICONS.readAll, () => canReadAll && commands.markAllRead(state), { "aria-disabled": !canReadAll }),
      renderIconButton("preferences", t("preferences"), ICONS.preferences, () => this.update({ showsPreferences: true }, ".back")),
      renderMenuButton(ui, { key: "header", name: "options", label: t("options"), icon: ICONS.options }, () => [
        { name: "archive-read", label: t("archiveRead"), icon: ICONS.archive, isDisabled: !isInbox, select: () => commands.archiveRead(state) },
      ]),
    ];
  }
}
