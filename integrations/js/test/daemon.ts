// Starts a real daemon, $SKILLD_BIN, for the tests of one file.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";

import { Client, SkilldError } from "../src/index.js";

export const TESTDATA = fileURLToPath(new URL("../../../../testdata", import.meta.url));
export const WORK = "/mnt/user-data/workspace";
export const OUTPUTS = "/mnt/user-data/outputs";
export const SKILL = "/mnt/skills/public/report";

export async function eventually(call: () => unknown): Promise<void> {
  for (const deadline = Date.now() + 20_000; ; ) {
    try {
      await call();
      return;
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
    await setTimeout(20);
  }
}

/** `configure` returns more lines for skilld.yaml. `needs` is the tests' options: they skip on an unfit host. */
export async function serve(configure: (folder: string) => string = () => "", commands = true) {
  const binary = process.env.SKILLD_BIN;
  assert(binary, "set SKILLD_BIN to a build of skilld, or run ./check");
  const folder = mkdtempSync(join(tmpdir(), "skilld-"));
  const config = join(folder, "skilld.yaml");
  cpSync(join(TESTDATA, "skills/report"), join(folder, "skills/report"), { recursive: true });
  const base = readFileSync(join(TESTDATA, "integrations.yaml"), "utf8");
  writeFileSync(config, (commands ? base : base.replace("commands: true\n", "")) + configure(folder));
  let log = "";
  let kill: (signal?: NodeJS.Signals) => Promise<unknown>;
  const start = async () => {
    const daemon = spawn(binary, ["serve", "--config", config], { stdio: ["ignore", "ignore", "pipe"] });
    const exited = once(daemon, "exit");
    kill = (signal) => (daemon.kill(signal), exited);
    log = "";
    daemon.stderr.on("data", (data: Buffer) => (log += data.toString()));
    await eventually(() => {
      assert(daemon.exitCode !== null || log.includes("listening"));
    });
    assert.equal(daemon.exitCode, null, log);
  };
  const crashAndRestart = () => kill("SIGKILL").then(start);
  const stop = async () => {
    await kill();
    rmSync(folder, { recursive: true, force: true });
  };

  const socket = join(folder, "skilld.sock");
  const client = new Client(socket);
  let skip: string | false = false;
  try {
    await start();
    await client.execute({ skill: "report", script: "count", args: ["no-such-file"] });
  } catch (error) {
    const mustRun = process.env.CI === "true" && process.geteuid?.() === 0;
    if (mustRun || !(error instanceof SkilldError) || error.status !== 503) {
      await stop();
      throw error;
    }
    skip = `this host cannot run the tests' sandboxes: ${error.message}`;
  }
  after(stop);
  return { client, folder, needs: { skip }, log, crashAndRestart };
}
