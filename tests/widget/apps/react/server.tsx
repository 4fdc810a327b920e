import { renderToString } from "react-dom/server";

import { App } from "./App.js";

console.log(renderToString(<App name={process.argv[2]} server={process.argv[3]} />));
