// Renders a button and, while it is expanded, its menu. One menu is open at a time.

import { h } from "../ui/dom.js";
import { renderIcon, renderIconButton } from "../ui/icons.js";
import { moveFocus } from "./keyboard.js";

function renderOption({ panel }, { name, label, icon, detail, isDisabled, select }) {
  const onclick = () => {
    if (isDisabled) return;
    panel.closeMenu();
    select();
  };
  return h(
    `button.option ${name}`,
    { "aria-disabled": isDisabled || null, onclick },
    icon && renderIcon(icon),
    h("span.label", {}, label),
    detail && h("span.meta", {}, detail),
  );
}

// `listOptions` returns [{name, label, icon, detail, isDisabled, select}]. Falsy entries are skipped.
export function renderMenuButton(ui, { key, name, label, icon }, listOptions) {
  const isOpen = ui.panel.menuKey === key;
  const toggleMenu = () => ui.panel.update({ menuKey: isOpen ? null : key }, !isOpen && ".option");
  const onkeydown = (event) => {
    // The list handles the same keys.
    if (/Arrow|Home|End/.test(event.key)) event.stopPropagation();
    moveFocus(event, ".option");
  };
  return [
    renderIconButton(name, label, icon, toggleMenu, { "aria-expanded": isOpen }),
    isOpen &&
      h(
        "div.menu",
        { key, popover: "manual", role: "group", "aria-label": label, onkeydown },
        listOptions().map((option) => option && renderOption(ui, option)),
      ),
  ];
}
