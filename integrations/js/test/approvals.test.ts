import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { test } from "node:test";

import { Client } from "../src/index.js";
import { serve } from "./daemon.js";

const { folder, needs } = await serve((cwd) => {
  for (const name of ["agent", "lead"]) writeFileSync(`${cwd}/${name}`, name);
  return `profiles:
  me: {uids: [${process.getuid?.() ?? 0}]}
  agent: {token_file: agent, permissions: [{operations: [write], paths: ["/**/*.md"], mode: interrupt}]}
  lead: {token_file: lead, approver: true}`;
});

test("an approver decides what a run waits for", needs, async () => {
  const as = (token: string) => new Client(`${folder}/skilld.sock`, { token });
  const [agent, lead] = [as("agent"), as("lead")];
  const running = agent.execute({ command: "echo >a.md; echo >b.md; ls" });
  for (const decision of ["allow", "deny"] as const) {
    const [asked] = await lead.approvals({ waitMs: 20_000 });
    assert(asked?.operation === "write");
    await assert.rejects(agent.decide(asked.id, { decision: "allow" }), { code: "not_approver", status: 403 });
    assert.equal((await lead.decide(asked.id, { decision, reason: "because" })).decision, decision);
  }
  const result = await running;
  assert.equal(result.stdout, "a.md\n");
  assert.match(result.denials[0]?.rule ?? "", /because/);
});
