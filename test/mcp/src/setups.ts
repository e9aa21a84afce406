// The ways to reach skilld, and what its tools answer with.
import assert from "node:assert/strict";
import { type Client, StreamableHTTPClientTransport, type VersionNegotiationMode } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { binary, type Host, token } from "./host.js";

export const info = { name: "skilld-test", version: "1" };
const newest = "2026-07-28";
export const authorized = { requestInit: { headers: { Authorization: `Bearer ${token}` } } };

export const alone = (host: Host) => ({ command: binary, args: ["mcp", ...host.flags, "--profile", "agent", "--log-level", "warn"] });
export const inFront = (host: Host) => ({ command: binary, args: ["mcp", "--socket", host.socket], env: { SKILLD_TOKEN: token } });

interface Setup {
  name: string;
  mode: VersionNegotiationMode;
  version: string;
  /** The transport, as the audit record's field `door` names it. */
  auditedAs: string;
  daemon: boolean;
  namedWorkspace?: boolean;
  transport(host: Host): StdioClientTransport | StreamableHTTPClientTransport;
}

export const setups: Setup[] = [
  {
    name: "stdio, alone",
    mode: "legacy",
    version: "2025-11-25",
    auditedAs: "mcp",
    daemon: false,
    transport: (host) => new StdioClientTransport(alone(host)),
  },
  {
    name: "stdio, with --socket",
    mode: "auto",
    version: newest,
    auditedAs: "http",
    daemon: true,
    transport: (host) => new StdioClientTransport(inFront(host)),
  },
  {
    name: "HTTP, with a session",
    mode: "auto",
    version: "2025-11-25",
    auditedAs: "mcp",
    daemon: true,
    transport: (host) => new StreamableHTTPClientTransport(new URL(host.url), authorized),
  },
  {
    name: "HTTP, stateless",
    mode: { pin: newest },
    version: newest,
    auditedAs: "mcp",
    daemon: true,
    namedWorkspace: true,
    transport: (host) => new StreamableHTTPClientTransport(new URL(`${host.url}?workspace=chat`), authorized),
  },
];

export interface Result {
  handle?: string;
  status: string;
  exit_code: number;
  stdout: string;
  truncated: boolean;
  hint: string;
  workspace: string;
  files: { path: string; size: number }[];
}

export type Answer = Awaited<ReturnType<Client["callTool"]>>;

export const texts = (answer: Answer) => answer.content.flatMap((block) => (block.type === "text" ? [block.text] : []));
export const text = (answer: Answer) => texts(answer).join("\n");
export const result = (answer: Answer) => (answer.structuredContent ?? assert.fail(text(answer))) as Result;
export const bash = (code: string) => ({ name: "execute", arguments: { skill: "demo", script: "bash", args: [code] } });
