// One STOMP session over a WebSocket, from CONNECT until either side closes it.

import { parseJson } from "./api.js";

const CONNECT_TIMEOUT_MS = 8000;
const HEARTBEAT_INTERVAL_MS = 10000;

const formatFrame = (command, headers) =>
  `${command}\n${Object.entries(headers).map(([name, value]) => `${name}:${value}\n`).join("")}\n\0`;

// Resolves when the socket closes, with the code of the server's ERROR frame if there was one.
export const runStompSession = ({ server, locale, tenant, timezone }, token, since, signal, onMessage) =>
  new Promise((resolve) => {
    const socket = new WebSocket(`${server.replace(/^http/, "ws")}/ws`, "v12.stomp");
    let timeoutId = setTimeout(closeSocket, CONNECT_TIMEOUT_MS);

    function closeSocket(code) {
      clearTimeout(timeoutId);
      socket.onclose = socket.onmessage = null;
      socket.close();
      resolve(code);
    }

    // Tidings sends one frame or one heartbeat per WebSocket message.
    function handleFrame(text) {
      const [, command, headerText, body] = text.match(/(\w+)(.*?\n)\n(.*)\0/s) ?? [];
      const getHeader = (name) => headerText.match(`\n${name}:(.*)`)?.[1];
      if (command === "ERROR") closeSocket(getHeader("code"));
      if (command === "MESSAGE") onMessage(getHeader("subscription"), parseJson(body), +getHeader("inbox-version"));
      // The count is subscribed last, so a count of version N implies that all changes and items up to N have arrived.
      if (command === "CONNECTED") {
        const formatSubscribe = ([id, suffix]) => formatFrame("SUBSCRIBE", { id, destination: `/user/queue/notifications${suffix}`, since });
        socket.send(Object.entries({ change: ".changes", item: "", count: ".unread-count" }).map(formatSubscribe).join(""));
      }
    }

    // A socket blocked by a CSP fires `error` but not `close`.
    signal.onabort = socket.onerror = socket.onclose = () => closeSocket();
    socket.onopen = () =>
      socket.send(
        formatFrame("CONNECT", {
          "accept-version": "1.2",
          "heart-beat": `0,${HEARTBEAT_INTERVAL_MS}`,
          passcode: token,
          "accept-language": locale ?? "",
          ...(tenant && { tenant }),
          ...(timezone && { timezone }),
        }),
      );
    socket.onmessage = ({ data }) => {
      // A half-open connection fires no `close` event, so three missed heartbeats close it.
      clearTimeout(timeoutId);
      timeoutId = setTimeout(closeSocket, HEARTBEAT_INTERVAL_MS * 3);
      handleFrame(data);
    };
  });
