import { StrictMode, useState, useSyncExternalStore } from "react";
import { createRoot } from "react-dom/client";
import { TidingsClient } from "tidings-widget";

const { server } = document.querySelector("#app").dataset;
const getToken = async () => (await (await fetch("/token")).json()).token;
const client = new TidingsClient({ server, token: getToken }).start();

function App() {
  const [route, setRoute] = useState("/");
  const { count } = useSyncExternalStore(client.subscribe, () => client.state);
  const navigate = (event) => {
    event.preventDefault();
    setRoute(event.detail.link);
  };
  return (
    <>
      <tidings-inbox server={server} token={getToken} labels={{ title: "Post" }} toasts={false} ontidings-navigate={navigate} />
      <output>{route} {count}</output>
    </>
  );
}

createRoot(document.querySelector("#app")).render(<StrictMode><App /></StrictMode>);
