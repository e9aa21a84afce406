// Sessions, through the client and under the backend.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { SkilldSandbox } from "../src/deepagents.js";
import { Client, type Session, SkilldError } from "../src/index.js";
import { eventually, serve, TESTDATA, WORK } from "./daemon.js";

const { client, folder, needs, crashAndRestart } = await serve(() => "sessions: {max: 2}\n");
const START = "export A=1; sleep 300 >/dev/null 2>&1 & echo $! >~/pid";
const SHOW = 'echo "[$A]"; grep -qs sleep /proc/$(cat ~/pid)/comm && echo alive; true';

const open = async () => (await client.sessions()).sessions;
const endAll = async () => Promise.all((await open()).map(({ id }) => client.endSession(id)));
const output = async (backend: SkilldSandbox, command: string) => (await backend.execute(command)).output;

test("commands share a session until it is disposed of", needs, async () => {
  let ended: Session;
  {
    await using session = (ended = await client.openSession());
    await session.execute({ command: "mkdir d; cd d; export A=1" });
    for await (const event of session.stream({ command: "echo $A" })) {
      if (event.type !== "result") assert.equal(String(event.data), "1\n");
    }
    const { id } = await session.submit({ command: "echo $PWD $A" });
    assert.equal((await client.wait(id)).result?.stdout, `${WORK}/d 1\n`);
    assert.equal((await open())[0]?.cwd, `${WORK}/d`);
  }
  assert.deepEqual(await client.sessions(), { sessions: [], max: 2 });
  await assert.rejects(ended.execute({ command: "true" }), { code: "session_ended" });
});

test("a port", needs, async () => {
  await using session = await client.openSession();
  await assert.rejects(session.request(8000), { code: "port_unreachable" });
  const stdin = readFileSync(`${TESTDATA}/echo-server.py`);
  await session.execute({ command: "cat >server.py; python3 server.py >/dev/null 2>&1 &", stdin });
  await eventually(async () => (await session.request(8000)).text());
  const post = { method: "POST", headers: { "x-status": "503" }, body: Buffer.alloc(100_000) };
  const answer = await session.request(8000, "/a%2Fb/?c=../d", post);
  assert.deepEqual([answer.status, await answer.text()], [503, "POST /a%2Fb/?c=../d 100000"]);
  assert.equal((await session.request(8000, "/", { headers: { "x-status": "204" } })).status, 204);
  for (const path of ["1/", "/../8001/", "/%2e%2e/8001/", "/..\\8001/"]) {
    await assert.rejects(session.request(8000, path), /must start with/);
  }
});

test("a thread has one session, which the backend's own calls leave alone and close ends", needs, async () => {
  const first = randomUUID();
  let thread: string = first;
  const backend = new SkilldSandbox(client, () => thread);
  await Promise.all([START, "true", "true"].map((command) => backend.execute(command)));
  assert.equal(await output(new SkilldSandbox(client, first), SHOW), "[1]\nalive\n");
  await backend.execute("cd /tmp; export PATH=/none");
  await backend.write("a", "x y");
  assert.equal((await backend.runScript("report", "count", ["a"])).output, "2 words\n");
  assert.equal(await output(backend, "echo $PWD $PATH"), "/tmp /none\n");
  thread = randomUUID();
  assert.equal(await output(backend, 'echo "[$A]"'), "[]\n");
  assert.equal((await open()).length, 2);
  await backend.close();
  assert.deepEqual(await open(), []);
});

test("a session that ended is replaced, in the same folder", needs, async () => {
  await using backend = new SkilldSandbox(client, randomUUID());
  await backend.execute(`touch kept; mkdir "it's"; cd "it's"; ${START}`);
  await endAll();
  const told = /\/it's\n\[\]\n\[skilld\] .*has ended: it was ended on request\. Its background processes/;
  assert.match(await output(backend, `pwd; export B=2; ${SHOW}`), told);
  assert.equal(await output(backend, "echo $PWD $B"), `${WORK}/it's 2\n`);

  await using other = await client.openSession();
  await crashAndRestart();
  await assert.rejects(other.execute({ command: "true" }), { code: "session_not_found" });
  await backend.delete("it's");
  assert.match(await output(backend, "rm -f *"), /invalid_cwd[^]*the daemon was restarted/);
  assert.equal(await output(backend, "ls"), "kept\n");
});

test("at the limit, commands run without one", needs, async () => {
  await using backend = new SkilldSandbox(client, randomUUID());
  await backend.execute("cd /tmp");
  await endAll();
  await Promise.all([client.openSession(), client.openSession()]);
  assert.match(await output(backend, "pwd; export A=1"), /^\/tmp\n[^]*No new session could be opened/);
  assert.equal(await output(backend, 'echo "$PWD [$A]"'), `${WORK} []\n`);
  await endAll();
  await backend.execute("export A=2");
  assert.equal(await output(backend, "echo $A"), "2\n");
});

test("the backend's limits hold in a session", needs, async () => {
  const limits = { timeout: "20s", disk: "1MiB", pids: 1_000_000 };
  const fill = "head -c 4M /dev/zero >big && sleep 15";
  {
    await using backend = new SkilldSandbox(client, randomUUID(), { limits });
    await backend.execute("export A=1");
    assert.equal(await output(backend, "echo $A"), "1\n");
    assert(Date.parse((await open())[0]?.expires ?? "") > Date.now() + 60_000);
    assert.match(await output(backend, fill), /disk/i);
  }
  await using wider = await client.openSession({ workspace: randomUUID() });
  assert.match(await output(new SkilldSandbox(client, wider.workspace, { limits }), fill), /disk/i);
});

test("with sessions off, or an older daemon, each command is on its own", needs, async () => {
  class Older extends Client {
    override sessions() {
      return Promise.reject(new SkilldError("there is no such route", "route_not_found", 404));
    }
  }
  const older = new SkilldSandbox(new Older(`${folder}/skilld.sock`), randomUUID());
  for (const backend of [older, new SkilldSandbox(client, randomUUID(), { sessions: false })]) {
    await backend.execute("export A=1");
    assert.deepEqual([await output(backend, 'echo "[$A]"'), await open()], ["[]\n", []]);
  }
});
