// Loads chunks for one element, and adopts their style sheets and English labels.

export function adoptStyles(root, cssText) {
  // A constructed style sheet needs no style-src and no request.
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(cssText);
  root.adoptedStyleSheets = [...root.adoptedStyleSheets, sheet];
}

export class ChunkLoader {
  englishLabels;
  // {module} or {hasFailed} by import function; empty while it loads.
  #results = new Map();
  #root;
  #onChange;

  constructor(root, onChange) {
    this.#root = root;
    this.#onChange = onChange;
  }

  // Returns the current result, and starts loading at the first call.
  load(importChunk) {
    if (!this.#results.has(importChunk)) {
      const result = {};
      this.#results.set(importChunk, result);
      importChunk()
        .then((module) => {
          if (module.STYLES) adoptStyles(this.#root, module.STYLES);
          this.englishLabels ??= module.CHUNK_LABELS;
          result.module = module;
        })
        .catch((error) => {
          console.warn(error);
          result.hasFailed = true;
        })
        .then(this.#onChange);
    }
    return this.#results.get(importChunk);
  }

  // The next load() of each failed chunk requests it again.
  discardFailures() {
    for (const [importChunk, { hasFailed }] of this.#results) if (hasFailed) this.#results.delete(importChunk);
  }
}
