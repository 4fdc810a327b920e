// SVG outline paths in a 24×24 viewBox: the presets' icons, then the widget's controls.

import { ALERT_ICON, BELL_ICON, CHECK_ICON, LOCK_ICON } from "../ui/icons.js";

const CIRCLE = "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18";
const CARD = "M5 5h14q2 0 2 2v10q0 2-2 2H5q-2 0-2-2V7q0-2 2-2";

export const ICONS = {
  alert: ALERT_ICON,
  ban: `${CIRCLE}M6 6l12 12`,
  bell: BELL_ICON,
  check: CHECK_ICON,
  clipboard: "M9 3h6v4H9zM9 5H5v16h14V5h-4M9 14l2 2 4-4",
  clock: `${CIRCLE}M12 7v5l3 2`,
  "credit-card": `${CARD}M3 10h18M7 15h3`,
  gift: "M3 8h18v4H3zM5 12v9h14v-9M12 21V8C10 0 3 6 12 8c9-2 2-8 0 0",
  heart: "M12 20C-3 11 6 0 12 7c6-7 15 4 0 13",
  inbox: "M3 13l3-8h12l3 8v6H3zh5l2 3h4l2-3h5",
  info: `${CIRCLE}M12 12v4m0-8v.01`,
  lock: LOCK_ICON,
  megaphone: "M4 9h5l11-5v15L9 14H4zM7 14l1 6h3l-1-5",
  message: "M6 4h12q3 0 3 3v7q0 3-3 3H8l-5 4V7q0-3 3-3",
  package: "M12 3l8 4v10l-8 4-8-4V7zM4 7l8 4 8-4M12 11v10",
  phone: "M4 4h5l2 5-3 2q2 3 5 5l2-3 5 2v5C11 21 3 13 4 4",
  refresh: "M20 9A8 8 0 0 0 5 8M4 15a8 8 0 0 0 15 1M20 4v5h-5M4 20v-5h5",
  shield: "M12 3l8 3q1 11-8 15Q3 17 4 6z",
  star: "M12 3l3 6 6 1-4.5 4.5 1 6.5-5.5-3-5.5 3 1-6.5L3 10l6-1z",
  tag: "M3 3h9l9 9-9 9-9-9zM8 8v.01",
  user: "M12 4a4 4 0 1 0 0 8 4 4 0 0 0 0-8M5 21c0-8 14-8 14 0",
  wallet: `${CARD}M21 10h-5a2 2 0 0 0 0 4h5`,

  archive: "M3 4h18v5H3zM5 9v11h14V9M10 13h4",
  unarchive: "M3 4h18v5H3zM5 9v11h14V9M12 17v-5l-2 2m4 0l-2-2",
  unread: `${CARD}M3 8l9 6 9-6`,
  readAll: "M2 13l5 5L17 7M13 17l1 1 8-9",
  preferences: "M4 8h8m4 0h4M4 16h4m4 0h8M16 8a2 2 0 1 0 0 .01M12 16a2 2 0 1 0 0 .01",
  options: "M5 12a.8 .8 0 1 0 0 .01M12.8 12a.8 .8 0 1 0 0 .01M20.6 12a.8 .8 0 1 0 0 .01",
  delete: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13M10 11v5m4-5v5",
  mute: "M9 3.8A6 6 0 0 1 18 9q0 3 1 5M6.3 7Q6 8 6 9q0 5-2 8h12M10 20.5q2 1.5 4 0M3 3l18 18",
  up: "M12 19V5l-6 6m12 0l-6-6",
};
