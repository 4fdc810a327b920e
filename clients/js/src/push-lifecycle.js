// Ties this browser's push subscription to the signed-in recipient.

import { ignoreError } from "./api.js";

export const importPush = () => import("./push.js");

// A subscription requires the permission, so other pages never download push.js.
const maySubscriptionExist = () => globalThis.Notification?.permission === "granted";

let pendingRemoval;

// Concurrent calls share one removal. With `request`, the server's copy is deleted too.
export function endPushSubscription(request) {
  if (!maySubscriptionExist()) return;
  pendingRemoval ??= importPush()
    .then((push) => push.unsubscribeFromPush(request))
    .catch(ignoreError)
    .finally(() => (pendingRemoval = null));
}

// Ends a subscription that a previous recipient left in this browser.
export function verifyPushSubscription(request) {
  if (maySubscriptionExist()) importPush().then((push) => push.getPushState(request)).catch(ignoreError);
}
