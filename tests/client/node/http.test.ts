import assert from "node:assert/strict";
import { test } from "node:test";

import { Client, RefusedError, account, mintToken, publish, user } from "tidings-client";

import { assertNotStored, buildMessage, client, fetchInbox, generateId, listBodies, waitForTrace } from "./helpers.ts";

test("an event is published, traced and withdrawn", async () => {
  const [to, eventId] = [user(generateId()), `a/b?c#d 提%2F${generateId()}`];
  assert.equal(await publish(client, { ...buildMessage(to), event_id: eventId }), eventId);
  assert.equal((await waitForTrace(eventId)).recipients[0].outcome, "delivered");
  assert.equal(await client.replay(eventId), 0);
  assert.deepEqual(await client.cancel(eventId), { cancelled: 0, withdrawn: 1 });
  assert.deepEqual(await listBodies(to), []);
});

test("a rejected batch names the field and stores nothing", async () => {
  const valid = { ...buildMessage(user(1)), event_id: generateId() };
  const error = await client.publishMany([valid, { type: "CREDIT_LOW", to: user(1), args: { x: 1 } }]).catch((caught) => caught);
  assert.ok(error instanceof RefusedError);
  assert.deepEqual([error.status, Object.keys(error.errors)], [422, ["events[1].args.x"]]);
  await assertNotStored(valid.event_id);
  await assert.rejects(new Client({ apiKey: "wrong" }).publish(valid), { status: 401 });
});

test("long lists are batched, and traces are paginated", async () => {
  const shop = { kind: "shop", id: generateId() };
  const accounts = Array.from({ length: 1003 }, () => account(generateId()));
  await client.putRecipients(accounts);
  await client.changeMembers(shop, { add: accounts.map((member) => ({ ...member, role: "primary" })) });
  await client.changeMembers(shop, { remove: [accounts[0]] });
  await client.deleteRecipients([accounts[1]]);
  const trace = await waitForTrace(await client.publish({ type: "system.notice", to: shop, args: { subject: "Stocktake" } }));
  assert.deepEqual(trace.recipients.map(({ id }) => id).sort(), accounts.slice(2).map(({ id }) => id).sort());
  assert.equal((await client.listMembers(shop)).length, 1001);
  assert.deepEqual(await client.listGroups(accounts[2]), [{ ...shop, role: "primary" }]);
  assert.deepEqual(await client.getUnreadCounts(accounts), [0, 0, ...Array(1001).fill(1)]);
});

test("an inbox is listed and updated per tenant", async () => {
  const [to, other, tenant, ref] = [user(generateId()), user(generateId()), `a/${generateId()}`, { type: "LISTING", id: generateId() }];
  const event = { type: "LISTING_APPROVED", to: [to, other], ref };
  await waitForTrace((await client.publishMany([{ ...event, tenant }, { ...event, tenant: "b", exclude: other }]))[1]);
  assert.deepEqual([(await listBodies(to)).length, (await listBodies(to, { tenant: [tenant, "b"] })).length], [0, 2]);
  assert.equal(await client.markRead(ref, { to, tenant }), 1);
  assert.deepEqual(await client.getUnreadCounts([to, other], { tenant }), [0, 1]);
  const { items } = await client.listNotifications(to, { ref, is_read: true, locale: "zh" });
  assert.deepEqual(items.map((item) => [item.tenant, /\p{Script=Han}/u.test(item.title)]), [[tenant, true]]);
  await client.deleteNotification(to, items[0].id);
  await assert.rejects(client.withdraw(ref, { to: undefined }), /to: must be an object/);
  assert.deepEqual(await client.deleteTenant(tenant), { notifications: 1, events: 1 });
  assert.equal(await client.withdraw(ref), 1);
});

test("a collapse key replaces the notification", async () => {
  const to = user(generateId());
  await client.publish({ ...buildMessage(to, "40%"), collapse_key: "export" });
  await waitForTrace(await client.publish({ ...buildMessage(to, "Done"), collapse_key: "export", silent: true }));
  assert.deepEqual(await listBodies(to), ["Done"]);
});

test("preferences and contact fields are stored", async () => {
  const to = user(generateId());
  await client.updatePreferences(to, { muted_types: ["UPGRADE_PROMPT"] });
  const preferences = await client.updatePreferences(to, { channels: { in_app: { muted_categories: ["LISTING"] } } });
  assert.deepEqual([preferences.muted_types, preferences.channels.in_app?.muted_categories], [["UPGRADE_PROMPT"], ["LISTING"]]);
  await client.putRecipients([{ ...to, email: "a@example.com", timezone: "Asia/Tokyo", chat_url: "json://127.0.0.1/secret" }]);
  const { email, timezone, has_chat_url } = await client.getRecipient(to);
  assert.deepEqual([email, timezone, has_chat_url], ["a@example.com", "Asia/Tokyo", true]);
});

test("a recipient is exported and erased", async () => {
  const to = user(generateId());
  await waitForTrace(await client.publish(buildMessage(to, "Personal")));
  assert.match(JSON.stringify((await client.exportRecipient(to)).notifications), /Personal/);
  assert.equal((await client.eraseRecipient(to)).notifications, 1);
});

test("a token is accepted only with the server's secret", async () => {
  assert.equal((await fetchInbox(user(`提醒/${generateId()}`), { ttlSeconds: 60 })).status, 200);
  assert.equal((await fetchInbox(user(1), { secret: "s".repeat(32) })).status, 401);
  assert.throws(() => mintToken(user(1), { secret: "short" }), /at least 32 bytes/);
  assert.throws(() => mintToken(user(1), { claims: { sub: "2" } }), /claims: must not contain sub/);
  assert.throws(() => mintToken(user(1), { tenant: [...Array(101).keys()] }), /tenant: must list at most 100/);
});
