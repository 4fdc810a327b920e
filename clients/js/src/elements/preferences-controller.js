// <tidings-preferences>: the preferences screen, for a settings page.

import { h } from "../ui/dom.js";
import { renderNotice, renderPlaceholder } from "../ui/placeholders.js";
import { Controller } from "./controller.js";

export class PreferencesController extends Controller {
  renderChildren(ui) {
    return [
      this.client &&
        h(
          "div.panel inline",
          { role: "region", "aria-labelledby": "heading", tabindex: -1 },
          h("h2.announcer", { id: "heading" }, ui.t("preferences")),
          renderNotice(ui),
          h("div.content", {}, renderPlaceholder(ui) ?? this.renderPreferences(ui)),
        ),
    ];
  }
}
