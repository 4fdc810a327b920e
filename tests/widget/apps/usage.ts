import "tidings-widget";
import { type State, TidingsClient } from "tidings-widget/client";

const client = new TidingsClient({ server: "/", token: async () => "a.b.c", kind: "account" }).start();
const unsubscribe: () => void = client.subscribe((state: State) => state.items.map((item) => item.title.trim()));
client.addEventListener("notification", ({ detail }) => client.snooze(detail.id, new Date()));
await client.setView({ unread: true, category: "sync" });
await client.setMuted({ type: "sync.failed" }, true);
const available: boolean = (await client.target("1")).available;

const inbox = document.querySelector("tidings-inbox")!;
inbox.token = () => "a.b.c";
inbox.token = async () => null;
inbox.reset();
client.reset();
TidingsClient.reset();
const isDisabled: boolean = client.state.error?.code === "disabled";
inbox.labels = { disabled: "Gesperrt", title: "Post", many: (count) => count.toFixed() };
inbox.addEventListener("tidings-navigate", ({ detail }) => detail.target?.targetType ?? detail.link);
inbox.addEventListener("tidings-change", ({ detail }) => (document.title = detail.displayCount));
inbox.tenant = "acme";
inbox.addEventListener("tidings-action", ({ detail }) => client.completeAction(detail.item.id, detail.action.key));
const acmeCount: number = client.state.tenants["acme"];
await client.markAllRead(null, { refType: "issue", refId: "42" });
await client.updatePreferences({ channels: { email: { frequency: "daily" } }, quietHours: null });
document.querySelector("tidings-preferences")!.reset();

// @ts-expect-error: no such frequency
client.updatePreferences({ channels: { email: { frequency: "monthly" } } });
// @ts-expect-error: no such kind
new TidingsClient({ server: "/", token: "a.b.c", kind: "admin" });
// @ts-expect-error: no such label
inbox.labels = { titel: "Post" };
// @ts-expect-error: the state is read-only
client.state.count = 0;
