// Publishing in the transaction of a `pg` client.

import { Client } from "./client.js";
import { prepareEvents } from "./event.js";

const PUBLISH_SQL = "SELECT tidings.publish(event) FROM unnest($1::text[]) AS event";

export async function publish(connection, event) {
  return (await publishMany(connection, [event]))[0];
}

export async function publishMany(connection, events) {
  if (connection instanceof Client) return connection.publishMany(events);
  if (typeof connection?.query !== "function") throw new TypeError("connection: must be a pg client or a Tidings Client");
  // Pool.query() runs on any idle connection, so the event would survive a rollback of the caller's transaction.
  if ("totalCount" in connection) throw new TypeError("connection: must be the client of your transaction, from pool.connect(), not a Pool");
  const prepared = prepareEvents(events);
  await connection.query(PUBLISH_SQL, [prepared.map(({ json }) => json)]);
  return prepared.map(({ eventId }) => eventId);
}
