// Usage: node build.mjs [output_directory]
// The default output is committed, so that installing Tidings needs no Node.js.

import { readFile, readdir } from "node:fs/promises";
import { resolve } from "node:path";

import { build, transform } from "esbuild";

const PACKAGE_DIRECTORY = resolve(import.meta.dirname, "../../app/tidings/web/static/widget");

const minifiedCssText = {
  name: "minified-css-text",
  setup({ onLoad }) {
    onLoad({ filter: /\.css$/ }, async ({ path }) => {
      const { code } = await transform(await readFile(path), { loader: "css", minify: true });
      return { contents: code, loader: "text" };
    });
  },
};

// Each import() is an entry point of its own. A chunk therefore loads in one request, and its name has no hash,
// so a page that was opened before an upgrade can still load it.
const externalChunks = {
  name: "external-chunks",
  setup({ onResolve }) {
    onResolve({ filter: /./ }, ({ kind, path }) => (kind === "dynamic-import" ? { path, external: true } : undefined));
  },
};

const externalClient = {
  name: "external-client",
  setup({ onResolve }) {
    onResolve({ filter: /\/client\.js$/ }, () => ({ path: "./client.js", external: true }));
  },
};

const options = {
  absWorkingDir: import.meta.dirname,
  outdir: resolve(process.argv[2] ?? PACKAGE_DIRECTORY),
  outbase: "src",
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2023",
  charset: "utf8",
  plugins: [minifiedCssText, externalChunks],
};

// Served at /widget/. The English labels are bundled with the code.
const labelFiles = (await readdir(resolve(import.meta.dirname, "src/labels"))).filter((name) => name !== "en.js");
const servedFiles = ["tidings.js", "client.js", "panel.js", "preferences.js", "push.js", ...labelFiles.map((name) => `labels/${name}`)];
await build({ ...options, entryPoints: servedFiles.map((path) => `src/${path}`) });
await build({ ...options, entryPoints: ["src/service-worker.js"], format: "iife" });
// The npm entry point imports client.js, so both package exports have the same TidingsClient class.
await build({ ...options, entryPoints: { index: "src/tidings.js" }, plugins: [...options.plugins, externalClient] });
await build({ ...options, entryPoints: ["src/react.js"], bundle: false });
