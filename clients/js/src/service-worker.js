// Displays the messages of the web_push channel, and opens their links. A classic script, for importScripts().

addEventListener("install", () => skipWaiting());

addEventListener("push", (event) => {
  const { title, url, ...options } = event.data.json();
  event.waitUntil(registration.showNotification(title, { ...options, renotify: !!options.tag, data: { tidingsUrl: url ?? "/" } }));
});

addEventListener("notificationclick", (event) => {
  const url = event.notification.data?.tidingsUrl;
  if (!url) return;
  event.notification.close();
  event.waitUntil(openUrl(new URL(url, location.origin).href));
});

// Never navigates an open tab, which may contain unsaved input.
async function openUrl(url) {
  const tabs = await clients.matchAll({ type: "window", includeUncontrolled: true });
  return tabs.find((tab) => tab.url === url)?.focus() ?? clients.openWindow(url);
}
