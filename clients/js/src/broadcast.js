// Messages between the clients of one origin: "reset" or "revalidate". They contain no token and no recipient.

// Each is called with (message, isRemote).
export const listeners = new Set();

// Iterates over a copy, because a reset replaces the listeners.
const emitMessage = (...parameters) => [...listeners].map((listener) => listener(...parameters));

let channel;

// One per page, so that a page does not receive its own messages. In Node.js it would prevent exit.
export function openChannel() {
  if (globalThis.addEventListener) {
    channel ??= new BroadcastChannel("tidings");
    channel.onmessage = ({ data }) => emitMessage(data, true);
  }
  return channel;
}

export function broadcastReset() {
  openChannel()?.postMessage("reset");
  emitMessage("reset");
}
