import assert from "node:assert/strict";
import { after, test } from "node:test";

import pg from "pg";
import { InvalidError, type TidingsEvent, publish, publishMany, serializeEvent, user } from "tidings-client";

import { assertNotStored, buildMessage, generateId, listBodies, waitForTrace } from "./helpers.ts";

const pool = new pg.Pool({ connectionString: process.env.TIDINGS_DATABASE_URL });
const connection = await pool.connect();
after(() => {
  connection.release();
  return pool.end();
});

test("a commit sends the events, and a rollback sends nothing", async () => {
  const to = user(generateId());
  const text = `"a", {b} \\ 'c' $1 通知 🎉`;
  await connection.query("BEGIN");
  const rolledBackId = await publish(connection, buildMessage(to, "rolled back"));
  await connection.query("ROLLBACK");
  await connection.query("BEGIN");
  const [firstId, secondId] = await publishMany(connection, [buildMessage(to, text), buildMessage(to, "NUL\0\ud83d")]);
  await assertNotStored(firstId);
  await connection.query("COMMIT");
  await waitForTrace(secondId);
  await assertNotStored(rolledBackId);
  assert.deepEqual(await listBodies(to), ["NUL", text]);
});

test("an invalid event leaves the transaction usable", async () => {
  await connection.query("BEGIN");
  await assert.rejects(publish(connection, buildMessage(user(Number.NaN))), InvalidError);
  const eventId = await publish(connection, { type: "NO_SUCH_TYPE", to: user(1) });
  await connection.query("COMMIT");
  assert.equal((await waitForTrace(eventId)).state, "rejected");
});

test("a pool is rejected", async () => {
  // @ts-expect-error: a Pool is not a Connection
  await assert.rejects(publish(pool, buildMessage(user(1))), /not a Pool/);
});

test("bigints and dates are serialized without loss", () => {
  const json = serializeEvent({ type: "T", to: user(2n ** 63n), args: { count: 2n ** 53n + 1n }, expires_at: new Date(0) });
  assert.match(json, /"id":"9223372036854775808".*"count":9007199254740993.*"1970-01-01T00:00:00.000Z"/);
});

test("a validation error names the field", () => {
  const cases: [object, RegExp][] = [
    [{ eventId: "a" }, /^event\.eventId: is not a known field/],
    [{ type: "" }, /^type: must have between/],
    [{ to: 7 }, /^to: must be an object/],
    [{ to: [] }, /^to: must list between/],
    [{ to: [user(1), { kind: "user" }] }, /^to\[1\]\.id: .* not undefined/],
    [{ to: user(2 ** 53) }, /^to\.id: must be a string, a safe integer/],
    [{ to: user("\ud83d") }, /^to\.id: contains/],
    [{ tenant: "" }, /^tenant: must have between/],
    [{ silent: true }, /^silent: requires collapse_key/],
    [{ exclude: { kind: "shop", id: 1 } }, /^exclude\.kind: must be one of/],
    [{ args: { amount: Number.NaN } }, /^amount: must be a finite number/],
    [{ deliver_at: new Date("never") }, /^deliver_at: is an invalid Date/],
    [{ args: { text: "提".repeat(22_000) } }, /^event: is larger than 64 KiB/],
  ];
  for (const [fields, message] of cases) {
    assert.throws(() => serializeEvent({ type: "T", to: user(7), ...fields } as TidingsEvent), { name: "InvalidError", message });
  }
});
