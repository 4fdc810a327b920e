// Renders icons, which are SVG outline paths in a 24×24 viewBox. These are the ones that several chunks use.

import { h } from "./dom.js";

export const ALERT_ICON = "M12 4l9 16H3zM12 10v4m0 3v.01";
export const BACK_ICON = "M14 6l-6 6 6 6";
export const BELL_ICON = "M6 9a6 6 0 0 1 12 0q0 5 2 8H4q2-3 2-8M10 20.5q2 1.5 4 0";
export const CHECK_ICON = "M5 12l5 5 9-10";
export const CLOSE_ICON = "M6 6l12 12M18 6L6 18";
export const LOCK_ICON = "M5 11h14v10H5zM8 11V7a4 4 0 0 1 8 0v4";

export const renderIcon = (path) => h("svg.glyph", { viewBox: "0 0 24 24", "aria-hidden": true }, h("path", { d: path }));

export const renderIconButton = (name, label, path, onclick, props) =>
  h(`button.${name} tool`, { "aria-label": label, title: label, onclick, ...props }, renderIcon(path));
