// Web Push in this browser. A separate bundle, so that a page loads it only when it is needed.
// `request(path, {method, body})` calls the inbox API as the signed-in recipient, and resolves to the JSON response.

const PATH = "/push-subscriptions";
// No page is in this scope, so the registration never replaces a service worker of the host.
const SCOPE = "tidings-push/";

const isSupported = () => !!(globalThis.PushManager && globalThis.Notification && navigator.serviceWorker);

const decodeKey = (text) => Uint8Array.from(atob(text.replace(/-/g, "+").replace(/_/g, "/")), (byte) => byte.charCodeAt(0));

async function findRegistration() {
  const registrations = isSupported() ? await navigator.serviceWorker.getRegistrations() : [];
  return registrations.find(({ scope }) => scope.endsWith(`/${SCOPE}`));
}

// navigator.serviceWorker.ready resolves only for a page in the worker's scope.
const waitUntilActive = (registration) =>
  new Promise((resolve, reject) => {
    if (registration.active) return resolve();
    (registration.installing ?? registration.waiting).addEventListener("statechange", ({ target: { state } }) => {
      if (state === "activated") resolve();
      if (state === "redundant") reject(new Error("Tidings: the service worker failed to install"));
    });
  });

// A service worker must have the page's origin, so a host on another origin serves one that imports ours.
export function getDefaultWorkerUrl(server) {
  const url = new URL(`${server.replace(/\/$/, "")}/widget/service-worker.js`, location.href);
  return url.origin === location.origin ? url.href : "/tidings-service-worker.js";
}

// Resolves to "unavailable" (in this browser or on the server), "denied", "subscribed" or "unsubscribed".
// Ends a subscription that belongs to another recipient or VAPID key, so call it after each sign-in too.
export async function getPushState(request) {
  if (!isSupported()) return "unavailable";
  const subscription = await (await findRegistration())?.pushManager.getSubscription();
  const { publicKey, endpoints } = await request(PATH);
  const isOwned = endpoints.includes(subscription?.endpoint);
  if (isOwned && publicKey && `${decodeKey(publicKey)}` === `${new Uint8Array(subscription.options.applicationServerKey)}`) {
    // The subscription receives the tenants of the token that last saved it.
    await request(PATH, { method: "PUT", body: subscription.toJSON() });
    return "subscribed";
  }
  if (subscription) await unsubscribeFromPush(isOwned ? request : undefined);
  if (!publicKey) return "unavailable";
  return Notification.permission === "denied" ? "denied" : "unsubscribed";
}

// Call it synchronously from a click handler: browsers show the permission prompt only then. Resolves to the new state.
export async function subscribeToPush(request, workerUrl) {
  if (!isSupported()) return "unavailable";
  const permission = await Notification.requestPermission();
  if (permission !== "granted") return permission === "denied" ? "denied" : "unsubscribed";
  const state = await getPushState(request);
  if (state !== "unsubscribed") return state;
  const { publicKey } = await request(PATH);
  const scope = new URL(SCOPE, new URL(workerUrl, location.href));
  const registration = await navigator.serviceWorker.register(workerUrl, { scope });
  await waitUntilActive(registration);
  const subscription = await registration.pushManager.subscribe({ userVisibleOnly: true, applicationServerKey: decodeKey(publicKey) });
  try {
    await request(PATH, { method: "PUT", body: subscription.toJSON() });
  } catch (error) {
    await subscription.unsubscribe();
    throw error;
  }
  return "subscribed";
}

// Also closes the displayed notifications. After a sign-out, omit `request`: the push service then answers the next
// message with 404 or 410, and the server deletes its copy. Resolves to the new state.
export async function unsubscribeFromPush(request) {
  const registration = await findRegistration();
  const subscription = await registration?.pushManager.getSubscription();
  await subscription?.unsubscribe();
  for (const notification of (await registration?.getNotifications()) ?? []) notification.close();
  if (subscription) await request?.(PATH, { method: "DELETE", body: { endpoint: subscription.endpoint } });
  return "unsubscribed";
}
