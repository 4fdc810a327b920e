import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { type TestContext, test } from "node:test";

import { Client, type ClientOptions, UnavailableError, user } from "tidings-client";

import { buildMessage, generateId, listBodies, waitForTrace } from "./helpers.ts";

type Step = number | "drop" | "truncate" | "stall" | "forward";

/** Starts a gateway that handles each request with the next of `steps`, and returns a Client that calls it. */
async function openGateway(context: TestContext, steps: Step[], options: ClientOptions = {}) {
  const requests: { path: string; body: string }[] = [];
  const server = createServer(async (request, response) => {
    const [path, body, step] = [request.url!, await text(request), steps.shift()];
    requests.push({ path, body });
    if (step === "stall") return;
    if (typeof step === "number") return void response.writeHead(step, { "Retry-After": "3600", Location: "/other" }).end("<html>");
    const headers = { Authorization: request.headers.authorization! };
    const upstream = await fetch(process.env.TIDINGS_URL + path.replace("/bell", ""), { method: "POST", headers, body });
    if (step === "drop") response.destroy();
    else if (step === "truncate") response.writeHead(upstream.status).write("{", () => response.destroy());
    else response.writeHead(upstream.status).end(await upstream.text());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  context.after(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/bell/`;
  return { client: new Client({ url, maxBackoffMs: 5, ...options }), requests };
}

test("lost responses create no duplicates", async (context) => {
  const { client, requests } = await openGateway(context, ["drop", 503, "truncate", 429, "forward"]);
  const to = user(generateId());
  const eventId = await client.publish(buildMessage(to));
  assert.deepEqual(requests.map(({ body }) => JSON.parse(body).event_id), Array(5).fill(eventId));
  await waitForTrace(eventId);
  assert.deepEqual(await listBodies(to), ["Hello"]);
});

test("exhausted retries report the event ids", async (context) => {
  const { client, requests } = await openGateway(context, [502, 504], { retries: 1 });
  const error = await client.publish(buildMessage(user(1))).catch((caught) => caught);
  assert.ok(error instanceof UnavailableError);
  assert.match(error.message, /HTTP 504; attempts: 2/);
  assert.deepEqual(error.eventIds, [JSON.parse(requests[0].body).event_id]);
});

test("an unresponsive server times out", async (context) => {
  const { client } = await openGateway(context, ["stall", "stall"], { retries: 1, timeoutMs: 50 });
  await assert.rejects(client.publish(buildMessage(user(1))), /no response within 50 ms; attempts: 2/);
});

test("a foreign response is rejected without a redirect or a retry", async (context) => {
  const { client, requests } = await openGateway(context, [200, 307, 404]);
  for (const status of [200, 307, 404]) {
    await assert.rejects(client.publish(buildMessage(user(1))), { name: "RefusedError", status, message: /not from Tidings/ });
  }
  assert.equal(requests.length, 3);
});

test("an id is always one path segment", async (context) => {
  const { client, requests } = await openGateway(context, [204, 204]);
  for (const id of ["..", "a/b?c"]) await client.revokeTokens(user(id));
  assert.deepEqual(requests.map(({ path }) => path), ["..", "a%2Fb%3Fc"].map((id) => `/bell/api/v1/recipients/user/${id}/revoke-tokens`));
});

test("invalid options are rejected", () => {
  assert.throws(() => new Client({ url: "localhost:8000" }), /url: must have the form/);
  assert.throws(() => new Client({ apiKey: "a\r\nb" }), /apiKey: must be printable/);
  assert.throws(() => new Client({ retries: -1 }), /retries: must be an integer/);
});
