// The panel chunk: the content of the open panel, and the toasts.

export { CHUNK_LABELS } from "./labels/en.js";
export { default as STYLES } from "./panel/panel.css";
export { Panel } from "./panel/panel.js";
