// Jobs that outlast the client's timeout. With SKILLD_TEST_DEFAULTS=1 the client and
// skilld keep their default times, and the job takes 75 s.
import assert from "node:assert/strict";
import { describe, it, type TestContext } from "node:test";
import { Client, type ClientOptions } from "@modelcontextprotocol/client";
import { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks";
import { eventually, Host, pixel } from "./host.js";
import { type Answer, bash, info, result, setups } from "./setups.js";

const defaults = process.env.SKILLD_TEST_DEFAULTS === "1";
const [seconds, options, wait] = defaults ? [75, undefined, {}] : [6, { timeout: 5000 }, { wait: 0.5 }];

const execute = (code: string, more: object) => ({ name: "execute", arguments: { ...bash(code).arguments, ...more } });
const job = execute(`echo first; sleep ${seconds}; echo last; echo ${pixel} | base64 -d > ../outputs/chart.png`, wait);
const image = { type: "image", mimeType: "image/png", data: pixel };

describe("a job that outlasts the timeout", { concurrency: true, timeout: 240_000 }, () => {
  for (const setup of setups) {
    async function connect(t: TestContext, more: ClientOptions = {}) {
      const host = new Host();
      const client = new Client(info, { ...more, versionNegotiation: { mode: setup.mode } });
      t.after(() => client.close().finally(() => host.remove()));
      if (setup.daemon) {
        await host.serve();
      }
      await client.connect(setup.transport(host));
      // With the list, the client checks a result against its schema.
      await client.listTools();
      return { host, client };
    }

    it(`gives its result through a handle: ${setup.name}`, async (t) => {
      const { client } = await connect(t);
      let answer = await client.callTool(job, options);
      assert.deepEqual([result(answer).status, Boolean(answer.isError)], ["running", false]);
      let early = "";
      while (result(answer).status === "running") {
        early += result(answer).stdout;
        answer = await client.callTool({ name: "wait", arguments: { handle: result(answer).handle, ...wait } }, options);
      }
      assert.match(early, /^first\n/);
      assert.deepEqual([result(answer).status, early + result(answer).stdout], ["ok", "first\nlast\n"]);
      assert.deepEqual(answer.content.at(-1), image);
    });

    if (setup.version === "2026-07-28") {
      it(`is a task for a client that offers them: ${setup.name}`, async (t) => {
        const tasks = new TasksClientExtension();
        const { host } = await connect(t, { extensions: [tasks] });
        const started = await tasks.callTool(job, options);
        assert.ok(started.kind === "task");
        assert.equal((await tasks.callTool(bash("true"))).kind, "result");

        const unwanted = await tasks.callTool(execute("sleep 100", { wait: 0 }));
        assert.ok(unwanted.kind === "task");
        await eventually("the run", () => host.audit().some((record) => record.args?.[0] === "sleep 100"));
        await tasks.cancel(unwanted.task.taskId);
        assert.equal((await tasks.waitFor(unwanted.task.taskId, { pollIntervalMs: 50 })).status, "cancelled");
        await eventually("its end", () => host.audit().some((record) => record.status === "canceled"));
        await assert.rejects(tasks.get("job-none"), /handle_not_found/);

        const done = await tasks.waitFor(started.task.taskId);
        assert.ok(done.status === "completed");
        const answer = done.result as Answer;
        assert.deepEqual([result(answer).stdout, answer.content.at(-1)], ["first\nlast\n", image]);
      });
    }
  }
});
