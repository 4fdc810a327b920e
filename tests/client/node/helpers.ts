import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";

import { Client, NotFoundError, type Recipient, type TokenOptions, type Trace, mintToken } from "tidings-client";

export const client = new Client();
export const generateId = (): string => crypto.randomUUID();

export async function waitForTrace(eventId: string): Promise<Trace> {
  const deadline = Date.now() + 60_000;
  while (Date.now() < deadline) {
    const trace = await client.getTrace(eventId);
    if (trace.state !== "pending") return trace;
    await setTimeout(20);
  }
  assert.fail(`event ${eventId} is still pending`);
}

export const assertNotStored = (eventId: string) => assert.rejects(client.getTrace(eventId), NotFoundError);

export function fetchInbox(recipient: Recipient, options?: TokenOptions): Promise<Response> {
  return fetch(`${process.env.TIDINGS_URL}/api/notifications`, { headers: { Authorization: `Bearer ${mintToken(recipient, options)}` } });
}

export async function listBodies(recipient: Recipient, options?: TokenOptions): Promise<string[]> {
  const { items } = (await (await fetchInbox(recipient, options)).json()) as { items: { body: string }[] };
  return items.map(({ body }) => body);
}

export const buildMessage = (to: Recipient, message = "Hello") => ({ type: "SYSTEM_ANNOUNCEMENT", to, args: { message } });
