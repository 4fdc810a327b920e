import type { GlobalComponents } from "vue";

import { TidingsInbox, TidingsProvider, useNotifications } from "tidings-widget/react";
import "tidings-widget/vue";

// @ts-expect-error: no such kind
<TidingsInbox kind="admin" />;
// @ts-expect-error: `token` is required
<TidingsProvider server="/" />;
// @ts-expect-error: no such field in the event's detail
<TidingsInbox onNavigate={({ detail }) => detail.url} />;
// @ts-expect-error: no such field in an item
useNotifications().items[0].subject;
// @ts-expect-error: no such theme
<tidings-inbox theme="blue" />;

type VueProps = InstanceType<GlobalComponents["tidings-inbox"]>["$props"];
export const props: VueProps = { tokenUrl: "/token", toasts: true, onTidingsChange: ({ detail }) => detail.count.toFixed() };
// @ts-expect-error: no such theme
props.theme = "blue";
