// Submitted runs.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, connect, createServer } from "node:net";
import { test } from "node:test";

import { Client, type StreamEvent } from "../src/index.js";
import { serve } from "./daemon.js";

const { client, folder, needs, crashAndRestart } = await serve();
const GATED = "echo one; until [ -e go ]; do sleep 0.02; done; echo two >&2; exit 3";

async function read(events: AsyncIterable<StreamEvent>) {
  const pieces = [];
  let status;
  for await (const event of events) {
    if (event.type === "result") status = event.result.status;
    else pieces.push(event.data);
  }
  return [Buffer.concat(pieces), status];
}

test("submit, wait and list", needs, async () => {
  const request = { command: GATED, workspace: randomUUID() };
  const { id } = await client.submit(request, { idempotencyKey: "k" });
  assert.equal((await client.submit(request, { idempotencyKey: "k" })).id, id);
  await assert.rejects(client.submit({ command: "true" }, { idempotencyKey: "k" }), { code: "idempotency_conflict" });
  await assert.rejects(client.submit(request, { idempotencyKey: "a\r\nb: c" }), { code: "invalid_request" });
  for await (const event of client.follow(id)) {
    assert.deepEqual(event, { type: "stdout", data: Buffer.from("one\n"), offset: 4 });
    break;
  }
  await assert.rejects(client.wait(id, { signal: AbortSignal.timeout(20) }), { name: "TimeoutError" });
  assert.equal((await client.wait(id, { timeoutMs: 20 })).state, "running");

  await client.writeFile(request.workspace, "go", "");
  const { result } = await client.wait(id);
  assert.deepEqual([result?.exit_code, result?.stdout, result?.stderr], [3, "one\n", "two\n"]);
  assert.equal((await client.getRun(id, { output: false })).result?.stdout, "");
  assert.deepEqual(await read(client.follow(id, { offset: 4 })), [Buffer.from("two\n"), "failed"]);
  assert.equal((await client.runs())[0]?.id, id);
});

test("cancel, and a run that cannot start", needs, async () => {
  const { id } = await client.submit({ command: GATED });
  await client.cancel(id);
  assert.equal((await client.wait(id)).status, "canceled");
  const refused = await client.wait((await client.submit({ command: "true", cwd: "missing" })).id);
  assert.equal(refused.error?.code, "invalid_cwd");
  await assert.rejects(read(client.follow(refused.id)), { code: "invalid_cwd" });
  await assert.rejects(read(client.follow("run-none")), { code: "run_not_found" });
});

test("following reads each byte once, over connections that are cut", needs, async (t) => {
  const relay = createServer((caller) => {
    const daemon = caller.pipe(connect(`${folder}/skilld.sock`));
    let room = 150_000;
    caller.on("error", () => daemon.destroy()).on("close", () => daemon.destroy());
    daemon.on("data", (data: Buffer) => {
      if (room > 0) caller.write(data.subarray(0, room));
      if ((room -= data.length) <= 0) caller.end();
    });
  });
  await once(relay.listen(0, "127.0.0.1").unref(), "listening");
  t.after(() => relay.close());
  const flaky = new Client(`http://127.0.0.1:${(relay.address() as AddressInfo).port}`);
  const stdin = Buffer.from(Array.from({ length: 180_000 }, (_, i) => i % 251));
  const { id } = await client.submit({ command: "cat", stdin });
  await assert.rejects(read(flaky.follow(id, { reconnectMs: 0 })), { code: "unreachable" });
  assert.deepEqual(await read(flaky.follow(id)), [stdin, "ok"]);
});

test("following and waiting outlast a restart", needs, async () => {
  const { id } = await client.submit({ command: GATED });
  const events = client.follow(id);
  await events.next();
  const [rest, run] = await Promise.all([read(events), client.wait(id), crashAndRestart()]);
  assert.deepEqual([rest, run.result?.stdout], [[Buffer.alloc(0), "interrupted"], "one\n"]);
});

test("a daemon that stays away is given up", async () => {
  const away = new Client(`${folder}/none`);
  await assert.rejects(away.wait("run-1", { reconnectMs: 100 }), { code: "unreachable" });
  await assert.rejects(read(away.follow("run-1", { signal: AbortSignal.timeout(20) })), { name: "TimeoutError" });
});

test("learn", needs, async () => {
  assert.match((await client.execute({ command: "touch a.key", learn: true })).entry ?? "", /a\.key/);
});
