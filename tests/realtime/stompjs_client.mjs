// An unmodified @stomp/stompjs client. It prints one JSON line per event.
import { Client } from "@stomp/stompjs";
import { WebSocket } from "ws";

globalThis.WebSocket = WebSocket;
const [brokerURL, token] = process.argv.slice(2);
const print = (value) => console.log(JSON.stringify(value));

const client = new Client({
  brokerURL,
  connectHeaders: { Authorization: `Bearer ${token}` },
  reconnectDelay: 0,
  onConnect: () => {
    for (const queue of ["notifications.changes", "notifications", "notifications.unread-count"]) {
      client.subscribe(`/user/queue/${queue}`, (message) => print([queue, JSON.parse(message.body)]));
    }
  },
  onStompError: (frame) => print(["error", frame.headers.code]),
  onWebSocketClose: (event) => print(["close", event.code]),
});
client.activate();
