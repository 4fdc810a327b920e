import { StrictMode, useState } from "react";
import { TidingsInbox, TidingsProvider, useUnreadCount } from "tidings-widget/react";

import { Header } from "./Header.js";
import { Inbox } from "./Inbox.js";

function Switcher({ selectTenant }: { selectTenant: (tenant: string) => void }) {
  return <button onClick={() => selectTenant("globex")}>Globex {useUnreadCount("globex")}</button>;
}

// The examples from the documentation.
function Documented({ server }: { server: string }) {
  const [route, setRoute] = useState("/");
  const [tenant, setTenant] = useState("acme");
  return (
    <Header server={server} tenant={tenant} navigate={setRoute}>
      <output>{route}</output>
      <Switcher selectTenant={setTenant} />
      <Inbox />
    </Header>
  );
}

// Every change of the element's state renders a new token function.
function InlineToken({ server }: { server: string }) {
  const [path, setPath] = useState("/token");
  const [, setState] = useState<unknown>();
  const getToken = async () => (await (await fetch(path)).json()).token;
  return (
    <TidingsProvider server={server} token={getToken}>
      <TidingsInbox onChange={({ detail }) => setState(detail)} />
      <button onClick={() => setPath("/other-token")}>Switch user</button>
      <Inbox />
    </TidingsProvider>
  );
}

function FixedToken() {
  return <TidingsProvider server="/tidings" token="a.secret.token"><TidingsInbox categories={["a", "b"]} /></TidingsProvider>;
}

export function App({ name, server }: { name: string; server: string }) {
  const Component = { Documented, InlineToken, FixedToken }[name]!;
  return <StrictMode><Component server={server} /></StrictMode>;
}
