// The files that load on demand. Each path is a literal, so that a host's bundler finds it.

export const CHUNKS = {
  panel: () => import("./panel.js"),
  preferences: () => import("./preferences.js"),
};

// By language, with the script where a language has two translations. English is in the first load.
export const LABEL_CHUNKS = {
  ar: () => import("./labels/ar.js"),
  de: () => import("./labels/de.js"),
  es: () => import("./labels/es.js"),
  fr: () => import("./labels/fr.js"),
  hi: () => import("./labels/hi.js"),
  id: () => import("./labels/id.js"),
  it: () => import("./labels/it.js"),
  ja: () => import("./labels/ja.js"),
  ko: () => import("./labels/ko.js"),
  nl: () => import("./labels/nl.js"),
  pl: () => import("./labels/pl.js"),
  pt: () => import("./labels/pt.js"),
  ru: () => import("./labels/ru.js"),
  tr: () => import("./labels/tr.js"),
  vi: () => import("./labels/vi.js"),
  "zh-Hans": () => import("./labels/zh-Hans.js"),
  "zh-Hant": () => import("./labels/zh-Hant.js"),
};
