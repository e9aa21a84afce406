/** A sandbox backend for deepagents: `createDeepAgent({ backend: new SkilldSandbox(client, "name") })`. */
import { setMaxListeners } from "node:events";
import { posix } from "node:path";

import type * as deep from "deepagents";

import { describe, exitCode, explain, withNotes, WORKSPACE_DIR } from "./agent.js";
import type { Client } from "./client.js";
import { mediaType, page, replace } from "./content.js";
import { SkilldError } from "./error.js";
import { run } from "./runs.js";
import { ThreadSession } from "./thread-session.js";
import type { FileInfo, FileList, Limits, Request } from "./types.js";

export interface SandboxOptions {
  /** Added to every run. */
  env?: Record<string, string>;
  /** Lower limits for every run. In a session, all but `timeout` and `output` bound its processes together. */
  limits?: Limits;
  /** Cancels the runs in progress. */
  signal?: AbortSignal;
  /** Unless this is false, a command that only starts a skill's script runs as that script, with the skill's grants. */
  detectSkill?: boolean;
  /** Unless this is false, each workspace's commands share a session where the daemon allows one. */
  sessions?: boolean;
}

// deepagents puts long results and old messages in folders of the root, which is read-only.
const OFFLOADED = /^\/(large_tool_results|conversation_history)(\/|$)/;
const OFFLOAD_DIR = `${WORKSPACE_DIR}/.deepagents`;
// The most that a file tool holds in memory.
const MAX_TEXT = 32 << 20;
// As `skilld run` exits.
const REFUSED = 125;
// A forgotten thread's session is found again in the daemon's list, or ends when it is idle.
const MAX_REMEMBERED = 4096;

/** Runs commands in skilld's sandboxes, and reaches files through the daemon's file API. */
export class SkilldSandbox implements deep.SandboxBackendProtocolV2 {
  readonly id: string;
  readonly #client: Client;
  readonly #name: string | (() => string);
  readonly #options: SandboxOptions;
  readonly #closing = new AbortController();
  readonly #signal: AbortSignal;
  /** By workspace, the least recently used first. */
  readonly #sessions = new Map<string, ThreadSession>();

  /** @param workspace A name, or a function that is asked for one at each call, so that one agent can serve many threads. */
  constructor(client: Client, workspace: string | (() => string), options: SandboxOptions = {}) {
    this.id = typeof workspace === "string" ? `skilld:${workspace}` : "skilld";
    this.#client = client;
    this.#name = workspace;
    this.#options = options;
    this.#signal = options.signal ? AbortSignal.any([options.signal, this.#closing.signal]) : this.#closing.signal;
    setMaxListeners(0, this.#signal); // one for each run in progress
  }

  /** Whether commands are accepted. The first one opens the session, so there is nothing to start. */
  get isRunning(): boolean {
    return !this.#signal.aborted;
  }

  /** Cancels the runs in progress, rejects later ones and ends the sessions. The file methods still reach the workspace. */
  async close(): Promise<void> {
    this.#closing.abort(new DOMException("the sandbox is closed", "AbortError"));
    await Promise.all([...this.#sessions.values()].map((session) => session.end()));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  get workspace(): string {
    const name = typeof this.#name === "string" ? this.#name : this.#name();
    if (!name) throw new TypeError("the workspace's name is empty, so no file would outlast its command");
    return name;
  }

  execute(command: string): Promise<deep.ExecuteResponse> {
    return this.#run({ command, detectSkill: this.#options.detectSkill ?? true });
  }

  /** Runs a skill's script with that skill's image, rules and grants, apart from the model's session. */
  runScript(skill: string, script: string, args: readonly string[] = []): Promise<deep.ExecuteResponse> {
    return this.#run({ skill, script, args });
  }

  async #run(what: Request): Promise<deep.ExecuteResponse> {
    const { env, limits } = this.#options;
    const { workspace } = this;
    const session = "command" in what ? this.#session(workspace) : undefined;
    const tell = (output: string) => withNotes([output], session?.takeNotes() ?? []);
    try {
      const result = await run(this.#client, { ...what, workspace, env, limits }, this.#signal, session);
      return { output: tell(describe(result)), exitCode: exitCode(result), truncated: result.truncated };
    } catch (error) {
      return { output: tell(`[skilld] ${explain(error)}`), exitCode: REFUSED, truncated: false };
    }
  }

  #session(workspace: string): ThreadSession | undefined {
    if (this.#options.sessions === false) return undefined;
    const session = this.#sessions.get(workspace) ?? new ThreadSession(this.#client, workspace);
    this.#sessions.delete(workspace);
    this.#sessions.set(workspace, session);
    const [oldest = ""] = this.#sessions.keys();
    if (this.#sessions.size > MAX_REMEMBERED) this.#sessions.delete(oldest);
    return session;
  }

  /** As in deepagents' own sandboxes, a missing folder is an empty one. */
  ls(path: string): Promise<deep.LsResult> {
    return attempt(async () => {
      const { files, truncated } = await this.#client.listFiles(this.workspace, real(path)).catch(emptyIfMissing);
      return truncated ? { error: `${path} has too many items to list; use glob` } : { files: files.map(info) };
    });
  }

  read(path: string, offset = 0, limit = 500): Promise<deep.ReadResult> {
    return attempt(async () => {
      const data = await this.#read(path);
      const mimeType = mediaType(path);
      return mimeType ? { content: new Uint8Array(data), mimeType } : page(data, Math.max(offset, 0), limit);
    });
  }

  readRaw(path: string): Promise<deep.ReadRawResult> {
    return attempt(async () => {
      const data = await this.#read(path);
      const { modified } = await this.#client.stat(this.workspace, real(path));
      const media = mediaType(path) ?? (data.includes(0) ? "application/octet-stream" : undefined);
      const content = media ? new Uint8Array(data) : data.toString();
      return { data: { content, mimeType: media ?? "text/plain", created_at: modified, modified_at: modified } };
    });
  }

  /** As in deepagents' own backends, the content of a media file is base64. */
  write(path: string, content: string): Promise<deep.WriteResult> {
    return this.#inTurn(async () => {
      const isMedia = mediaType(path) !== undefined;
      if (isMedia && /[^\w+/=\r\n-]/.test(content)) return { error: `the content of ${path} must be base64` };
      await this.#client.writeFile(this.workspace, real(path), Buffer.from(content, isMedia ? "base64" : "utf8"));
      return { path, filesUpdate: null };
    });
  }

  edit(path: string, oldString: string, newString: string, replaceAll = false): Promise<deep.EditResult> {
    return this.#inTurn(async () => {
      const edited = replace(await this.#read(path), oldString, newString, replaceAll);
      if ("error" in edited) return edited;
      await this.#client.writeFile(this.workspace, real(path), edited.data);
      return { path, occurrences: edited.occurrences, filesUpdate: null };
    });
  }

  delete(path: string): Promise<deep.DeleteResult> {
    return this.#inTurn(async () => {
      await this.#client.deleteFile(this.workspace, real(path), { recursive: true });
      return { path, filesUpdate: null };
    });
  }

  /** As in deepagents' own sandboxes, folders match too, and results are relative to a folder that was named. */
  glob(pattern: string, path?: string): Promise<deep.GlobResult> {
    return attempt(async () => {
      const root = path ? real(path) : pattern.startsWith("/") ? "/" : WORKSPACE_DIR;
      const found = await this.#client.glob(this.workspace, pattern.replace(/^\/+/, ""), { path: root });
      const files = found.files
        .filter((item) => item.type === "file" || item.type === "folder")
        .map((item) => ({ ...info(item), path: path && path !== "/" ? beneath(root, item.path) : shown(item.path) }));
      return { files, truncated: found.truncated };
    });
  }

  grep(pattern: string, path?: string | null, glob?: string | null, maxCount?: number | null): Promise<deep.GrepResult> {
    return attempt(async () => {
      const search = { path: real(path ?? WORKSPACE_DIR), include: glob ?? undefined, maxMatches: maxCount ?? undefined };
      const { matches, truncated } = await this.#client.grep(this.workspace, pattern, search);
      return { matches: matches.map(({ path, line, text }) => ({ path: shown(path), line, text })), truncated };
    });
  }

  async uploadFiles(files: [string, Uint8Array][]): Promise<deep.FileUploadResponse[]> {
    const responses = [];
    for (const [path, content] of files) {
      const error = await this.#client.writeFile(this.workspace, real(path), content).then(() => null, fileError);
      responses.push({ path, error });
    }
    return responses;
  }

  async downloadFiles(paths: string[]): Promise<deep.FileDownloadResponse[]> {
    const responses = [];
    for (const path of paths) {
      try {
        responses.push({ path, content: new Uint8Array(await this.#read(path, 1 << 30)), error: null });
      } catch (error) {
        responses.push({ path, content: null, error: fileError(error) });
      }
    }
    return responses;
  }

  #read(path: string, maxSize = MAX_TEXT): Promise<Buffer> {
    return this.#client.readFile(this.workspace, real(path), { maxSize });
  }

  /** A model's parallel edits of one file would otherwise undo each other. */
  async #inTurn<T>(change: () => Promise<T>): Promise<T | { error: string }> {
    const { workspace } = this;
    const next = () => attempt(change);
    const turn = (turns.get(workspace) ?? Promise.resolve()).then(next, next);
    turns.set(workspace, turn);
    try {
      return await turn;
    } finally {
      if (turns.get(workspace) === turn) turns.delete(workspace);
    }
  }
}

// By workspace, since several sandboxes may share one.
const turns = new Map<string, Promise<unknown>>();

async function attempt<T>(call: () => Promise<T>): Promise<T | { error: string }> {
  try {
    return await call();
  } catch (error) {
    return { error: explain(error) };
  }
}

/** deepagents has no code for a fault that is not the path's, so such a one is thrown. */
function fileError(error: unknown): deep.FileOperationError {
  if (error instanceof SkilldError) {
    if (error.code === "file_not_found") return "file_not_found";
    if (error.code === "is_a_folder") return "is_directory";
    if (error.status === 403) return "permission_denied";
    if (["invalid_path", "not_a_folder", "not_a_regular_file", "symlink_loop"].includes(error.code)) return "invalid_path";
  }
  throw error;
}

function emptyIfMissing(error: unknown): FileList {
  if (error instanceof SkilldError && error.code === "file_not_found") return { files: [], truncated: false };
  throw error;
}

/** A result stays absolute where a symlink led out of the folder. */
function beneath(folder: string, path: string): string {
  const prefix = `${posix.resolve(WORKSPACE_DIR, folder)}/`;
  return path.startsWith(prefix) ? path.slice(prefix.length) : shown(path);
}

function real(path: string): string {
  return OFFLOADED.test(path) ? OFFLOAD_DIR + path : path;
}

function shown(path: string): string {
  const short = `/${posix.relative(OFFLOAD_DIR, path)}`;
  return OFFLOADED.test(short) ? short : path;
}

function info(item: FileInfo): deep.FileInfo {
  const isFolder = item.type === "folder";
  return { path: shown(item.path) + (isFolder ? "/" : ""), is_dir: isFolder, size: item.size, modified_at: item.modified };
}
