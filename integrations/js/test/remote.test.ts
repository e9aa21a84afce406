import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";

import { Client } from "../src/index.js";
import { serve } from "./daemon.js";

const token = "0123456789abcdef0123456789abcdef";
const { folder, needs, log } = await serve((cwd) => {
  const request = "req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=test -addext subjectAltName=IP:127.0.0.1";
  execFileSync("openssl", request.split(" "), { cwd, stdio: "pipe" });
  writeFileSync(`${cwd}/token`, token);
  return `listen: {address: "127.0.0.1:0", tls_cert: cert, tls_key: key}
profiles: {agent: {token_file: token, uids: [${process.getuid?.() ?? 0}]}}`;
});
const url = `https://${/127\.0\.0\.1:\d+/.exec(log)?.[0] ?? assert.fail(log)}`;
const ca = readFileSync(`${folder}/cert`);

test("the client works over TLS", needs, async () => {
  const client = new Client(url, { token: `${token}\r\n`, ca });
  await client.writeFile("w", "a", Buffer.alloc(1 << 20));
  assert.equal((await client.execute({ command: "wc -c <a", workspace: "w" })).stdout, "1048576\n");
});

test("the token and the certificate count", async () => {
  await assert.rejects(new Client(url, { token: "wrong", ca }).skills(), { code: "invalid_token", status: 401 });
  await assert.rejects(new Client(url, { token }).skills(), { code: "unreachable", message: /self-signed/ });
});
