// A folder with skills and a configuration, and the skilld processes that serve it.
import assert from "node:assert/strict";
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export const binary = process.env.SKILLD_BIN ?? assert.fail("set SKILLD_BIN, or use the run script");
export const token = "token-of-the-agent";

/** A PNG of one pixel, in base64. */
export const pixel = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==";

export function skillFile(name: string): string {
  return `---\nname: ${name}\ndescription: About ${name}.\n---\nThe body of ${name}.\n`;
}

const files = {
  "agent.token": token,
  "skilld.yaml": `version: 1
listen: {address: "127.0.0.1:0"}
permissions:
  - {operations: [write], paths: ["/mnt/user-data/uploads/**"], mode: deny}
profiles:
  agent: {token_file: agent.token, use: ["demo*"]}
`,
  "skills/hidden/SKILL.md": skillFile("hidden"),
};

export interface AuditRecord {
  event: string;
  caller?: { profile?: string; door?: string };
  skill?: string;
  status?: string;
  args?: string[];
}

export async function eventually(what: string, done: () => boolean): Promise<void> {
  for (const deadline = Date.now() + 30_000; !done(); await sleep(20)) {
    assert.ok(Date.now() < deadline, `waited in vain for ${what}`);
  }
}

export class Host {
  readonly dir = realpathSync(mkdtempSync(join(tmpdir(), "skilld-mcp")));
  readonly socket = join(this.dir, "s.sock");
  readonly flags = ["--config", join(this.dir, "skilld.yaml"), "--skills", join(this.dir, "skills"), "--state", join(this.dir, "state")];
  /** The address of /mcp, once the daemon runs. */
  url = "";
  #daemon?: ChildProcess;

  constructor() {
    cpSync(new URL("../../../testdata/skills/demo", import.meta.url), join(this.dir, "skills/demo"), { recursive: true });
    for (const [name, content] of Object.entries(files)) {
      this.write(name, content);
    }
  }

  write(name: string, content: string): void {
    const path = join(this.dir, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content);
  }

  async serve(): Promise<void> {
    const daemon = spawn(binary, ["serve", ...this.flags, "--socket", this.socket], { stdio: ["ignore", "inherit", "pipe"] });
    this.#daemon = daemon;
    let log = "";
    daemon.stderr.on("data", (data) => {
      log += data;
    });
    const address = () => /tcp="?([\d.:]+)"? /.exec(log)?.[1];
    await eventually("the daemon", () => daemon.exitCode !== null || address() !== undefined);
    this.url = `http://${address() ?? assert.fail(log)}/mcp`;
  }

  /** Sends the daemon SIGTERM, and returns its exit code. */
  async stop(): Promise<number | null> {
    const daemon = this.#daemon;
    if (daemon && daemon.exitCode === null && daemon.signalCode === null) {
      const lastResort = setTimeout(() => daemon.kill("SIGKILL"), 20_000);
      daemon.kill("SIGTERM");
      await once(daemon, "exit");
      clearTimeout(lastResort);
    }
    return daemon?.exitCode ?? null;
  }

  async remove(): Promise<void> {
    await this.stop();
    rmSync(this.dir, { recursive: true, force: true });
  }

  audit(): AuditRecord[] {
    const file = join(this.dir, "state/audit/audit.jsonl");
    const lines = existsSync(file) ? readFileSync(file, "utf8").split("\n") : [];
    return lines.slice(0, -1).map((line) => JSON.parse(line));
  }

  workspaces(): string[] {
    const folder = join(this.dir, "state/workspaces/named/agent");
    return existsSync(folder) ? readdirSync(folder) : [];
  }
}
