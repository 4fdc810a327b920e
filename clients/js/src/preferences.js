// The preferences chunk, for the panel and for <tidings-preferences>.

export { CHUNK_LABELS } from "./labels/en.js";
export { default as STYLES } from "./preferences/preferences.css";
export { PreferencesScreen } from "./preferences/screen.js";
