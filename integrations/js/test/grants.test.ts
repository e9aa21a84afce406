// A skill with a network grant and a secret, by the command that its SKILL.md gives, through deepagents' own tool.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { after, beforeEach, test } from "node:test";

import type { StructuredTool } from "@langchain/core/tools";
import { createFilesystemMiddleware } from "deepagents";

import { type SandboxOptions, SkilldSandbox } from "../src/deepagents.js";
import { Client, type Request, SkilldError } from "../src/index.js";
import { serve, TESTDATA, WORK } from "./daemon.js";

const STOCK = `${TESTDATA}/granted/stock`;
const COMMAND = /```bash\n([^`]*)/.exec(readFileSync(`${STOCK}/SKILL.md`, "utf8"))?.[1] ?? "";
const OTHER_SPELLINGS = readFileSync(`${TESTDATA}/granted/other-spellings.txt`, "utf8").trim().split("\n");
const TOKEN = "t0ken-of-the-warehouse";

/** The path and the token of each request that the skill's service got. */
let asked: string[] = [];
const service = createServer((request, response) => {
  asked.push(`${request.url ?? ""} ${request.headers.authorization ?? ""}`);
  response.end("7 in stock");
});
await once(service.listen(0, "127.0.0.1").unref(), "listening");
const host = `127.0.0.1:${(service.address() as AddressInfo).port}`;

// Where the skill's commands are on they reach the service, which then sees what they were given.
async function start(commands: boolean, sessions = 0) {
  const configure = (folder: string) => {
    cpSync(STOCK, `${folder}/skills/stock`, { recursive: true });
    writeFileSync(`${folder}/token`, TOKEN);
    const grants = { network: { allow: [host] }, secrets: { STOCK_TOKEN: { file: "token" } } };
    return `sessions: {max: ${sessions}}\nskills: ${JSON.stringify({ "public/stock": { commands, env: { STOCK_URL: `http://${host}` }, ...grants } })}\n`;
  };
  return { commands, sessions, ...(await serve(configure, commands)) };
}

const daemons = await Promise.all([start(false), start(true), start(false, 1), start(true, 1)]);
after(() => service.close());
beforeEach(() => {
  asked = [];
});

for (const { commands, sessions, client, needs } of daemons) {
  const where = `where commands are ${commands ? "on" : "off"}${sessions ? ", in a session" : ""}`;
  const call = async (name: string, input: object, options?: SandboxOptions, workspace: string = randomUUID()) => {
    await using backend = new SkilldSandbox(client, workspace, options);
    const { tools = [] } = createFilesystemMiddleware({ backend });
    const tool = (tools as StructuredTool[]).find((tool) => tool.name === name);
    const answer = JSON.stringify(await tool?.invoke(input));
    assert.equal((await client.sessions()).sessions.length, name === "execute" ? sessions : 0);
    return answer;
  };
  const shell = (command: string, options?: SandboxOptions) => call("execute", { command }, options);

  test(`the skill's own command gets its grants ${where}`, needs, async () => {
    assert.match(await shell(COMMAND), /7 in stock/);
    assert.match(await shell(COMMAND, { env: { STOCK_TOKEN: "the framework's" } }), /7 in stock/);
    assert.deepEqual(asked, Array(2).fill(`/green%20tea ${TOKEN}`));
  });

  test(`no other spelling gets the secret ${where}`, needs, async () => {
    for (const command of OTHER_SPELLINGS) assert.match(await shell(command), commands ? /7 in stock/ : /commands are off/);
    assert.deepEqual(asked, commands ? OTHER_SPELLINGS.map(() => "/tea none") : []);
  });

  test(`detection can be turned off ${where}`, needs, async () => {
    assert.match(await shell(COMMAND, { detectSkill: false }), commands ? /STOCK_URL/ : /commands are off/);
    assert.deepEqual(asked, []);
  });

  test(`file tools work ${where}`, needs, async () => {
    await call("write_file", { file_path: `${WORK}/a`, content: "needle" }, {}, "files");
    assert.match(await call("grep", { pattern: "needle", path: WORK }, {}, "files"), /1: needle/);
  });
}

test("a daemon without detection still runs commands", daemons[1].needs, async () => {
  class Older extends Client {
    override async execute(request: Request) {
      if ("detectSkill" in request && request.detectSkill) {
        throw new SkilldError('a request has no field "detect_skill"', "invalid_request", 400);
      }
      return super.execute(request);
    }
  }
  const backend = new SkilldSandbox(new Older(`${daemons[1].folder}/skilld.sock`), randomUUID());
  assert.equal((await backend.execute("echo a")).output, "a\n");
});
