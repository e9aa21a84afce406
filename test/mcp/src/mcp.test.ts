import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, it } from "node:test";
import { Client, type ClientOptions, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { Client as ClientV1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as StdioV1 } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as HttpV1 } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { eventually, Host, pixel, skillFile } from "./host.js";
import { type Answer, alone, authorized, bash, inFront, info, type Result, result, setups, text, texts } from "./setups.js";

for (const setup of setups) {
  describe(setup.name, { timeout: 120_000 }, () => {
    const host = new Host();
    const errors: Error[] = [];
    const notified = { prompts: [] as string[], tools: "" };
    let client: Client;
    const call = (name: string, args: Record<string, unknown> = {}) => client.callTool({ name, arguments: args });

    async function connect(options: ClientOptions = {}) {
      const transport = setup.transport(host);
      const connected = new Client(info, { ...options, versionNegotiation: { mode: setup.mode } });
      await connected.connect(transport);
      const leave = async () => {
        if (transport instanceof StreamableHTTPClientTransport) {
          await transport.terminateSession();
        }
        await connected.close();
      };
      return { connected, leave };
    }

    before(async () => {
      if (setup.daemon) {
        await host.serve();
      }
      const { connected } = await connect({
        listChanged: {
          prompts: {
            debounceMs: 0,
            onChanged: (_, prompts) => {
              notified.prompts = prompts?.map((prompt) => prompt.name) ?? [];
            },
          },
          tools: {
            debounceMs: 0,
            onChanged: (_, tools) => {
              notified.tools = JSON.stringify(tools);
            },
          },
        },
      });
      client = connected;
      client.onerror = (error) => errors.push(error);
    });

    after(async () => {
      await client?.close();
      await host.remove();
    });

    it("agrees on a version, and has nine tools", async () => {
      assert.equal(client.getNegotiatedProtocolVersion(), setup.version);
      const { tools } = await client.listTools();
      assert.deepEqual(
        tools.map((tool) => tool.name),
        ["edit_file", "execute", "grep", "list_files", "list_skills", "read_file", "read_skill", "wait", "write_file"],
      );
      assert.match(JSON.stringify(tools), /demo: About demo/);
      assert.doesNotMatch(JSON.stringify(tools), /hidden|The body|"secrets"/);
    });

    it("discloses a skill step by step, and records the reading", async () => {
      assert.deepEqual((await call("list_skills")).structuredContent, { skills: [{ name: "demo", description: "About demo." }] });
      assert.equal(host.audit().filter((record) => record.event === "skill_read").length, 0);
      const body = text(await call("read_skill", { name: "demo" }));
      assert.match(body, /^The body of demo\.\n.*"\/mnt\/skills\/public\/demo".*- scripts\/shout\.sh.*- references\/guide\.md/s);
      assert.doesNotMatch(body, /The guide/);
      assert.equal(text(await call("read_file", { path: "/mnt/skills/public/demo/references/guide.md" })), "The guide.\n");
      const reads = host.audit().filter((record) => record.event === "skill_read");
      assert.deepEqual(
        reads.map((record) => [record.skill, record.caller?.profile, record.caller?.door]),
        [["demo", "agent", setup.auditedAs]],
      );
    });

    it("offers each skill as a prompt", async () => {
      assert.deepEqual(
        (await client.listPrompts()).prompts.map((prompt) => prompt.name),
        ["demo"],
      );
      const { messages } = await client.getPrompt({ name: "demo", arguments: { request: "<do> it" } });
      assert.match(JSON.stringify(messages[0]), /The body of demo/);
      assert.deepEqual(messages[1], { role: "user", content: { type: "text", text: "<do> it" } });
      assert.equal(host.audit().at(-1)?.event, "skill_read");
      await assert.rejects(client.getPrompt({ name: "hidden" }), /unknown prompt/);
    });

    it("writes a file, runs a script on it, and fetches the output", async () => {
      await call("write_file", { path: "in/quiet.txt", content: "hello\n" });
      const answer = await call("execute", { skill: "demo", script: "scripts/shout.sh", args: ["in/quiet.txt"] });
      const output = { path: "/mnt/user-data/outputs/loud.txt", size: 6 };
      assert.deepEqual([result(answer).status, result(answer).stdout, result(answer).files], ["ok", "HELLO\n", [output]]);
      assert.deepEqual(JSON.parse(text(answer)), result(answer));
      assert.ok(!answer.isError);
      assert.equal(text(await call("read_file", { path: output.path })), "HELLO\n");
      const listed = await call("list_files", { path: "/mnt/user-data/outputs" });
      assert.deepEqual(listed.structuredContent, { files: [{ ...output, type: "file" }] });
    });

    it("makes refusals and failures tool errors", async () => {
      const refusals: [Answer, RegExp][] = [
        [await call("write_file", { path: "/mnt/user-data/uploads/x", content: "x" }), /skilld\.yaml:4.*\[path_denied\]/],
        [await call("read_file", { path: "/etc/passwd" }), /\[outside_mounts\]/],
        [await call("read_skill", { name: "hidden" }), /\[skill_not_found\]/],
        [await call("execute", { command: "id" }), /\[commands_disabled\]/],
        [await call("execute", { skill: "demo", script: "bash", secrets: { A: "b" } }), /secrets/],
        [await client.callTool(bash("echo x > /mnt/user-data/uploads/x")), /"status":"failed"/],
      ];
      for (const [answer, cause] of refusals) {
        assert.equal(answer.isError, true, text(answer));
        assert.match(text(answer), cause);
      }
      assert.deepEqual((await call("list_files", { path: "/mnt/user-data/uploads" })).structuredContent, { files: [] });
    });

    it("cuts long output, and keeps the rest as a file", async () => {
      const run = result(await client.callTool(bash("seq 20000")));
      assert.ok(run.truncated && run.stdout.length < 17_000);
      assert.match(run.stdout, /^1\n2\n.*bytes cut.*\n20000\n$/s);
      const path = /\/tmp\/\S+/.exec(run.hint)?.[0];
      let whole = "";
      for (let offset: string | undefined = "0"; offset !== undefined; ) {
        const [page, note] = texts(await call("read_file", { path, offset: Number(offset) }));
        whole += page;
        offset = /offset (\d+)/.exec(note ?? "")?.[1];
      }
      assert.equal(whole, Array.from({ length: 20000 }, (_, i) => `${i + 1}\n`).join(""));
    });

    it("returns images as images", async () => {
      const image = { type: "image", mimeType: "image/png", data: pixel };
      await call("write_file", { path: "dot", content: pixel, encoding: "base64" });
      assert.deepEqual((await client.callTool(bash("cp dot ../outputs/chart.png"))).content.at(-1), image);
      assert.deepEqual((await call("read_file", { path: "dot" })).content, [image]);
    });

    it("reports progress, and cancels a run", async () => {
      const stop = new AbortController();
      const progress: number[] = [];
      const running = client.callTool(bash("sleep 100"), { signal: stop.signal, onprogress: (notice) => progress.push(notice.progress) });
      const recorded = (event: string) => host.audit().find((record) => record.event === event && record.args?.[0] === "sleep 100");
      await eventually("progress", () => progress.length >= 2 && recorded("run_start") !== undefined);
      assert.deepEqual(progress.slice(0, 2), [0, 1]);
      assert.deepEqual(errors, []);
      stop.abort();
      await assert.rejects(running);
      await eventually("the run's end", () => recorded("run_end") !== undefined);
      assert.equal(recorded("run_end")?.status, "canceled");
    });

    it("tells of skills that come and go", async () => {
      host.write("skills/demo-two/SKILL.md", skillFile("demo-two"));
      await eventually("the new skill", () => notified.prompts.join() === "demo,demo-two" && notified.tools.includes("demo-two"));
      rmSync(join(host.dir, "skills/demo-two"), { recursive: true });
      await eventually("its removal", () => notified.prompts.join() === "demo" && !notified.tools.includes("demo-two"));
    });

    if (setup.namedWorkspace) {
      it("shares the named workspace, and keeps it", async () => {
        const { connected, leave } = await connect();
        assert.equal(result(await connected.callTool(bash("cat in/quiet.txt"))).stdout, "hello\n");
        await leave();
        assert.deepEqual(host.workspaces(), ["chat"]);
      });
    } else {
      it("gives another connection its own workspace, which stays only for outputs", async () => {
        for (const [code, kept] of [
          ["ls; touch scratch", false],
          ["ls; touch ../outputs/report", true],
        ] as const) {
          const { connected, leave } = await connect();
          const run = result(await connected.callTool(bash(code)).finally(leave));
          assert.deepEqual([run.status, run.stdout], ["ok", ""]);
          await eventually("the workspace's fate", () => host.workspaces().includes(run.workspace) === kept);
        }
      });
    }

    if (setup.daemon) {
      it("lets the daemon drain with the client still connected", async () => {
        const running = client.callTool(bash("sleep 0.5; echo finished"));
        await eventually("the run", () => host.audit().at(-1)?.event === "run_start");
        assert.equal(await host.stop(), 0);
        assert.equal(result(await running).stdout, "finished\n");
      });
    }
  });
}

describe("version 1 of the SDK", { timeout: 60_000 }, () => {
  const host = new Host();
  before(() => host.serve());
  after(() => host.remove());

  const transports = {
    stdio: () => new StdioV1(alone(host)),
    "stdio, in front of TCP": () => new StdioV1({ ...inFront(host), args: ["mcp", "--socket", new URL(host.url).origin] }),
    HTTP: () => new HttpV1(new URL(host.url), authorized),
  };
  for (const [name, transport] of Object.entries(transports)) {
    it(`runs a script over ${name}`, async (t) => {
      const client = new ClientV1(info);
      t.after(() => client.close());
      await client.connect(transport());
      // With the list, the client checks a result against its schema.
      await client.listTools();
      const run = (await client.callTool(bash("printf 'a\\377'; exit 3"))).structuredContent as Result & { stdout_base64: string };
      assert.deepEqual([run.status, run.exit_code, run.stdout_base64], ["failed", 3, "Yf8="]);
    });
  }
});
