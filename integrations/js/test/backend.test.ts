import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";

import { SkilldSandbox } from "../src/deepagents.js";
import { Client } from "../src/index.js";
import { eventually, serve, SKILL, WORK } from "./daemon.js";

const { client, folder, needs } = await serve();
const sandbox = () => new SkilldSandbox(client, randomUUID(), { env: { TEAM: "blue" } });

test("the model is told what happened to a command", needs, async () => {
  const backend = sandbox();
  assert.equal((await backend.execute('printf "$TEAM"; echo oops >&2')).output, "blue\noops\n");
  for (const [command, code, words] of [
    ["(echo x >a.key) 2>/dev/null; true", 0, "/**/*.key"],
    ["no-such-program", 127, "[skilld] The program no-such-program is missing"],
    ["seq 100000", 0, "[skilld] The output was truncated"],
    ["a\0b", 125, "invalid_request"],
  ] as const) {
    const { output, exitCode, truncated } = await backend.execute(command);
    assert.deepEqual([exitCode, truncated], [code, words.includes("truncated")]);
    assert(output.includes(words), output.slice(-500));
  }
  const late = await new SkilldSandbox(client, "late", { limits: { timeout: 0.2 } }).execute("sleep 20");
  assert.equal(late.exitCode, 124);
  assert.match(late.output, /timeout of 200ms/);
});

test("runScript runs a skill's script", needs, async () => {
  const backend = sandbox();
  await backend.write("a", "x y");
  assert.deepEqual(await backend.runScript("report", "count", ["a"]), { output: "2 words\n", exitCode: 0, truncated: false });
});

test("rules bind file methods, and errors keep their kind", needs, async () => {
  const backend = sandbox();
  const data = Buffer.from("needle");
  const uploads = await backend.uploadFiles(["a.key", "a.secret", WORK].map((path) => [path, data]));
  assert.deepEqual(
    uploads.map(({ error }) => error),
    ["permission_denied", null, "is_directory"],
  );
  const downloads = await backend.downloadFiles(["a.key", "a.secret", WORK, "a\0"]);
  assert.deepEqual(
    downloads.map(({ error }) => error),
    ["file_not_found", "permission_denied", "is_directory", "invalid_path"],
  );
  assert.match((await backend.read("a.secret")).error ?? "", /path_denied/);
  assert.match((await backend.delete(`${SKILL}/SKILL.md`)).error ?? "", /read_only/);
  assert.deepEqual((await backend.grep("needle")).matches, []);
  assert.deepEqual((await backend.ls(WORK)).files, []);
});

test("an outage is not reported as a missing file", async () => {
  const backend = new SkilldSandbox(new Client(`${folder}/none`), "a");
  await assert.rejects(backend.downloadFiles(["a"]), { code: "unreachable" });
  assert.match((await backend.read("a")).error ?? "", /unreachable/);
});

test("reads pages of text, and media whole", needs, async () => {
  const backend = sandbox();
  for (const text of ["a\nb\nc\n", "\ufeffa\r\nb\r\nc\r\n"]) {
    await backend.write("f", text);
    const want = { content: "a\nb", mimeType: "text/plain", totalLines: 3, startLine: 1, endLine: 2, nextOffset: 2 };
    assert.deepEqual(await backend.read("f", -1, 2), want);
    assert.equal((await backend.read("f", 2, 5)).nextOffset, undefined);
    assert.match((await backend.read("f", 3)).error ?? "", /3 lines/);
    assert.equal((await backend.readRaw("f")).data?.content, text);
  }
  await backend.write("a.PNG", "AP8=");
  assert.deepEqual(await backend.read("a.PNG"), { content: new Uint8Array([0, 255]), mimeType: "image/png" });
  assert.match((await backend.write("a.PNG", "not base64")).error ?? "", /base64/);
  await backend.execute("cp a.PNG a.bin; truncate -s 33M huge");
  assert.match((await backend.read("a.bin")).error ?? "", /not UTF-8 text/);
  assert.match((await backend.read("huge")).error ?? "", /file_too_large/);
});

test("an edit changes only the match", needs, async () => {
  const backend = sandbox();
  await backend.uploadFiles([["f", Buffer.from("\xef\xbb\xbfa\r\nb\r\nb\xff\r\n", "latin1")]]);
  assert.match((await backend.edit("f", "b", "c")).error ?? "", /multiple times \(2\)/);
  assert.match((await backend.edit("f", "z", "c")).error ?? "", /not found/);
  assert.equal((await backend.edit("f", "a\nb", "$&\né\nb")).occurrences, 1);
  assert.equal((await backend.edit("f", "b", "c", true)).occurrences, 2);
  const data = await client.readFile(backend.workspace, "f");
  assert.equal(data.toString("latin1"), "\xef\xbb\xbf$&\r\n\xc3\xa9\r\nc\r\nc\xff\r\n");
});

test("an edit keeps the line ends of the lines that it matches", needs, async () => {
  const backend = sandbox();
  await backend.write("f", "a\r\nb\r\na\nb\n");
  await backend.edit("f", "a\nb", "x\ny");
  await backend.edit("f", "\nb", "\nc\nd");
  assert.equal(String(await client.readFile(backend.workspace, "f")), "a\r\nc\r\nd\r\nx\ny\n");
});

test("close ends the runs and keeps the files", needs, async () => {
  const backend = sandbox();
  const ended = assert.rejects(backend.execute("echo kept >up; sleep 29"), { name: "AbortError" });
  await eventually(async () => {
    assert.equal((await backend.read("up")).content, "kept");
  });
  assert.equal(backend.isRunning, true);
  await backend.close();
  await ended;
  assert.equal(backend.isRunning, false);
  await assert.rejects(backend.execute("true"), /closed/);
  assert.equal((await backend.read("up")).content, "kept");
  await eventually(() => client.removeWorkspace(backend.workspace));
});

test("a variable or limit that the daemon refuses is left out", needs, async () => {
  const env = { PATH: "/nowhere", NODE_OPTIONS: "-r x", TEAM: "blue" };
  const backend = new SkilldSandbox(client, randomUUID(), { env, limits: { timeout: "1h", output: 100 } });
  const { output } = await backend.execute('env echo "$TEAM$NODE_OPTIONS"; seq 100');
  assert.match(output, /^blue\n[^]*truncated/);
  assert.doesNotMatch(output, /left out/);
  assert.match((await backend.execute("false")).output, /NODE_OPTIONS was left out.*PATH was left out/);
});

test("parallel edits all land, also from several instances", needs, async () => {
  const backend = () => new SkilldSandbox(client, "edits");
  await backend().write("f", "abcd");
  await Promise.all(["a", "b", "c", "d"].map((letter) => backend().edit("f", letter, letter.toUpperCase())));
  assert.equal((await backend().read("f")).content, "ABCD");
});

test("ls, glob, grep and delete", needs, async () => {
  const backend = sandbox();
  const paths = ({ files = [] }: { files?: { path: string }[] }) => files.map(({ path }) => path.replace(WORK, "."));
  await backend.write("a.py", "a.c\nabc\n");
  await backend.write("d/b.py", "a.c");
  assert.deepEqual(paths(await backend.ls(WORK)), ["./a.py", "./d/"]);
  assert.deepEqual(paths(await backend.glob("**")), ["./a.py", "./d", "./d/b.py"]);
  assert.deepEqual(paths(await backend.glob("**/*.py", `${WORK}/`)), ["a.py", "d/b.py"]);
  assert.deepEqual(paths(await backend.glob("**/b.py", "/")), ["./d/b.py"]);
  assert.deepEqual(paths(await backend.glob(`${WORK}/d/*.py`)), ["./d/b.py"]);
  assert.deepEqual((await backend.grep("a.c", "/", "a.*")).matches, [{ path: `${WORK}/a.py`, line: 1, text: "a.c" }]);
  assert.equal((await backend.grep("a.c", null, null, 1)).truncated, true);
  await backend.delete(`${WORK}/d`);
  assert.deepEqual(paths(await backend.ls(WORK)), ["./a.py"]);
  assert.deepEqual(await backend.ls(`${WORK}/d`), { files: [] });
  assert.match((await backend.ls("/etc")).error ?? "", /outside_mounts/);
  assert.match((await backend.read(`${WORK}/d/b.py`)).error ?? "", /not found/i);
});
