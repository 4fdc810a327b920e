// Selects the widget's labels. The server translates notifications and category names.

import { LABEL_CHUNKS } from "../chunks.js";
import { FIRST_LOAD_LABELS } from "../labels/en.js";

// A page's `lang` is arbitrary text, and Intl throws on an invalid language tag.
export function normalizeLocale(tag) {
  try {
    return Intl.getCanonicalLocales(tag.replaceAll("_", "-"))[0];
  } catch {
    return "en";
  }
}

// The likely script distinguishes zh-TW and zh-HK from zh-CN.
export function findLabelChunk(locale) {
  const { language, script } = new Intl.Locale(locale).maximize();
  return LABEL_CHUNKS[`${language}-${script}`] ?? LABEL_CHUNKS[language];
}

// Returns t(name, value). `value` replaces the label's placeholder, or is passed to a label that is a function.
export const createTranslator = (...labelSets) => (name, value) => {
  const label = labelSets.find((labels) => labels?.[name] != null)?.[name] ?? FIRST_LOAD_LABELS[name];
  return label?.call ? label(value) : label?.replace(/{\w+}/, () => value);
};
