// The real deepagents package, under a model that follows a script.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { basename } from "node:path";
import { test } from "node:test";

import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessage, type BaseMessage } from "@langchain/core/messages";
import type { ChatResult } from "@langchain/core/outputs";
import { getConfig } from "@langchain/langgraph";
import { createDeepAgent } from "deepagents";

import { SkilldSandbox } from "../src/deepagents.js";
import { workspaceName } from "../src/index.js";
import { OUTPUTS, serve, SKILL, WORK } from "./daemon.js";

const { client, folder, needs } = await serve();

/** A tool, its arguments, and words that its answer must hold. */
type Step = [name: string, args: Record<string, unknown>, ...words: string[]];

class ScriptedModel extends BaseChatModel {
  /** What the model was last shown. */
  seen: BaseMessage[] = [];

  constructor(readonly steps: Step[]) {
    super({});
  }

  _llmType() {
    return "scripted";
  }

  override bindTools() {
    return this;
  }

  _generate(messages: BaseMessage[]): Promise<ChatResult> {
    this.seen = messages;
    const turn = this.answers().length;
    const calls = this.steps.slice(turn, turn + 1).map(([name, args]) => ({ name, args, id: `call${turn}` }));
    return Promise.resolve({ generations: [{ text: "", message: new AIMessage({ content: "ok", tool_calls: calls }) }] });
  }

  answers() {
    return this.seen.filter((message) => message.type === "tool").map((message) => message.text);
  }

  check() {
    const answers = this.answers();
    assert.equal(answers.length, this.steps.length);
    this.steps.forEach(([name, , ...words], turn) => {
      const answer = answers[turn] ?? "";
      for (const want of words) assert(answer.includes(want), `${name} answered without ${want}: ${answer}`);
    });
  }
}

const input = { messages: [{ role: "user", content: "Count the words." }] };
const config = { recursionLimit: 200 };

test("an agent finds a skill, runs it, fetches its output and is refused a denied write", needs, async () => {
  const backend = new SkilldSandbox(client, "agent");
  const model = new ScriptedModel([
    ["ls", { path: "/mnt/skills/public" }, `${SKILL}/`],
    ["read_file", { file_path: `${SKILL}/SKILL.md` }, "scripts/count.sh FILE"],
    ["write_file", { file_path: `${WORK}/text`, content: "x y" }, "Successfully"],
    ["edit_file", { file_path: `${WORK}/text`, old_string: "y", new_string: "y z" }, "Successfully"],
    ["execute", { command: `bash ${SKILL}/scripts/count.sh text` }, "3 words", "exit code 0"],
    ["glob", { pattern: "*.txt", path: OUTPUTS }, "report.txt"],
    ["grep", { pattern: "3 words" }, `${OUTPUTS}/report.txt`],
    ["read_file", { file_path: `${OUTPUTS}/report.txt` }, "3 words"],
    ["write_file", { file_path: `${WORK}/new/tool.key`, content: "x" }, "/**/*.key", "path_denied"],
    ["execute", { command: "echo x >shell.key" }, "Permission denied", "/**/*.key", "exit code 1"],
  ]);
  await createDeepAgent({ model, backend, skills: ["/mnt/skills/public/"] }).invoke(input, config);

  model.check();
  assert.match(model.seen[0]?.text ?? "", /Count the words of a file[^]*\/mnt\/skills\/public\/report\/SKILL\.md/);
  const [report] = await backend.downloadFiles([`${OUTPUTS}/report.txt`]);
  assert.equal(Buffer.from(report?.content ?? []).toString(), "3 words\n");
  const onHost = readdirSync(`${folder}/state/workspaces`, { recursive: true, encoding: "utf8" }).map((path) => basename(path));
  assert.deepEqual(
    onHost.filter((name) => /^new$|\.(key|txt)$/.test(name)),
    ["report.txt"],
  );
});

test("a long result is offloaded, and can be read and searched", needs, async () => {
  const path = "/large_tool_results/call0.txt";
  const model = new ScriptedModel([
    ["execute", { command: "seq 30000" }, path],
    ["read_file", { file_path: path, offset: 20000, limit: 1 }, "20001"],
    ["grep", { pattern: "29999", path: "/large_tool_results/" }, `${path}:`],
  ]);
  await createDeepAgent({ model, backend: new SkilldSandbox(client, "offload") }).invoke(input, config);
  model.check();
});

test("one agent gives each thread its own files", needs, async () => {
  const model = new ScriptedModel([["execute", { command: "echo x >>count; wc -l <count" }]]);
  const agent = createDeepAgent({
    model,
    backend: new SkilldSandbox(client, () => workspaceName(String(getConfig().configurable?.thread_id))),
  });
  const counts = [];
  for (const thread_id of ["a/b", "a-b", "a/b"]) {
    await agent.invoke(input, { ...config, configurable: { thread_id } });
    counts.push(model.answers()[0]?.[0]);
  }
  assert.deepEqual(counts, ["1", "1", "2"]);
});
