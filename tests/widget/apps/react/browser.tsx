import { hydrateRoot } from "react-dom/client";

import { App } from "./App.js";

const container = document.querySelector<HTMLElement>("#app")!;
// React reports a hydration mismatch in attributes only through console.error.
console.error = (...parts) => reportError(new Error(parts.join(" ")));
const root = hydrateRoot(container, <App name={container.dataset.name!} server={container.dataset.server!} />);
Object.assign(window, { unmountApp: () => root.unmount() });
