import { SkilldError } from "./error.js";
import { type Call, type Problem, Transport } from "./transport.js";
import type * as api from "./types.js";

type Line = Partial<Pick<api.Result, "stdout" | "stderr" | "stdout_base64" | "stderr_base64">> & {
  result?: api.Result;
  error?: Problem;
};

/** Calls a daemon. Refusals are thrown as {@link SkilldError}. */
export class Client {
  readonly #transport: Transport;

  /** @param address The path of the daemon's socket, or the URL of its TCP listener. */
  constructor(address: string, options: api.ClientOptions = {}) {
    this.#transport = new Transport(address, options);
  }

  /** Runs a script or a command in a fresh sandbox. A run that fails is a result, not an error. */
  async execute(request: api.Request, options?: api.CallOptions): Promise<api.Result> {
    return this.#transport.json({ ...run(request, "application/json"), ...options });
  }

  /** Yields a run's output as it comes, then its result. Leaving the loop early cancels the run. */
  async *stream(request: api.Request, options?: api.CallOptions): AsyncGenerator<api.StreamEvent> {
    const decoder = new TextDecoder();
    let rest = "";
    let done = false;
    for await (const chunk of this.#transport.stream({ ...run(request, "application/x-ndjson"), ...options })) {
      const lines = (rest + decoder.decode(chunk, { stream: true })).split("\n");
      rest = lines.pop() ?? "";
      for (const event of lines.filter(Boolean).flatMap(events)) {
        done ||= event.type === "result";
        yield event;
      }
    }
    if (!done) throw new SkilldError("the stream ended before the run's result", "unreachable");
  }

  /** Asks whether scripts can run. */
  async health(options?: api.CallOptions): Promise<api.Health> {
    return this.#transport.json({ path: "/v1/health", ...options });
  }

  /** Lists the caller's skills, and what is wrong with any. */
  async skills(options?: api.CallOptions): Promise<api.SkillList> {
    return this.#transport.json({ path: "/v1/skills", ...options });
  }

  /** Reads a skill, by its name or as source/folder. */
  async skill(name: string, options?: api.CallOptions): Promise<api.SkillDetail> {
    return this.#transport.json({ path: route("skills", name), ...options });
  }

  /** Loads the skill that a message such as "/csv-summary sales by month" starts with. */
  async activate(message: string, options?: api.CallOptions): Promise<api.Activation> {
    return this.#transport.json({ ...post("/v1/activate", { message }), ...options });
  }

  /** Asks whether a skill has the programs, packages and grants that its files ask for. */
  async readiness(name: string, options?: api.CallOptions): Promise<api.Readiness> {
    return this.#transport.json({ path: route("readiness", name), ...options });
  }

  /** Reads from its files what a skill needs, or without a name what each skill does. */
  async needs(name?: string, options?: api.CallOptions): Promise<api.NeedsList> {
    return this.#transport.json({ path: name ? route("needs", name) : "/v1/needs", ...options });
  }

  /** Returns the available_skills block for a system prompt. */
  async prompt(options?: api.CallOptions): Promise<string> {
    return (await this.#transport.bytes({ path: "/v1/prompt", ...options })).toString();
  }

  /** Lists the caller's workspaces. */
  async workspaces(options?: api.CallOptions): Promise<api.Workspace[]> {
    const list = await this.#transport.json<{ workspaces: api.Workspace[] }>({ path: "/v1/workspaces", ...options });
    return list.workspaces;
  }

  /** Deletes a workspace that is not in use. */
  async removeWorkspace(workspace: string, options?: api.CallOptions): Promise<void> {
    await this.#transport.bytes({ method: "DELETE", path: route("workspaces", workspace), ...options });
  }

  /** Reads a file of the workspace or of a skill. */
  async readFile(workspace: string, path: string, options?: api.ReadOptions): Promise<Buffer> {
    return this.#transport.bytes({ ...files(workspace, "files", { path }), ...options });
  }

  /** Reads a file in pieces. */
  async *streamFile(workspace: string, path: string, options?: api.ReadOptions): AsyncGenerator<Buffer> {
    yield* this.#transport.stream({ ...files(workspace, "files", { path }), ...options });
  }

  /** Creates or replaces a file at once, and the folders above it. */
  async writeFile(
    workspace: string,
    path: string,
    content: string | Uint8Array,
    options?: api.CallOptions,
  ): Promise<api.FileInfo> {
    return this.#transport.json({ ...files(workspace, "files", { path }), method: "PUT", body: content, ...options });
  }

  /** Removes a file or a folder, which must be empty unless `recursive` is set. */
  async deleteFile(
    workspace: string,
    path: string,
    { recursive, signal }: api.CallOptions & { recursive?: boolean } = {},
  ): Promise<void> {
    await this.#transport.bytes({ ...files(workspace, "files", { path, recursive }), method: "DELETE", signal });
  }

  /** Describes what a path leads to. */
  async stat(workspace: string, path: string, options?: api.CallOptions): Promise<api.FileInfo> {
    return this.#transport.json({ ...files(workspace, "stat", { path }), ...options });
  }

  /** Describes the items of a folder that may be read. */
  async listFiles(workspace: string, path?: string, options?: api.CallOptions): Promise<api.FileList> {
    return this.#transport.json({ ...files(workspace, "list", { path }), ...options });
  }

  /** Describes what matches a pattern, which starts at `path` unless it is absolute. */
  async glob(
    workspace: string,
    pattern: string,
    { path, signal }: api.CallOptions & { path?: string } = {},
  ): Promise<api.FileList> {
    return this.#transport.json({ ...files(workspace, "glob", { pattern, path }), signal });
  }

  /** Searches the text files that may be read. */
  async grep(workspace: string, pattern: string, options: api.GrepOptions = {}): Promise<api.MatchList> {
    const { path, regexp, include, ignoreCase, maxMatches, signal } = options;
    const query = { pattern, path, regexp, include, ignore_case: ignoreCase, max_matches: maxMatches };
    return this.#transport.json({ ...files(workspace, "grep", query), signal });
  }
}

function route(collection: string, name: string): string {
  // No escaping keeps these from leading to another route.
  if (["", ".", ".."].includes(name)) {
    throw new SkilldError(`"${name}" is not a valid name`, "invalid_request");
  }
  // Through a Buffer, since encodeURIComponent throws at half a surrogate pair.
  return `/v1/${collection}/${encodeURIComponent(Buffer.from(name).toString())}`;
}

function files(workspace: string, action: string, query: Call["query"]): Call {
  return { path: `${route("workspaces", workspace)}/${action}`, query };
}

function post(path: string, body: object, accept = "application/json"): Call {
  return { method: "POST", path, body: JSON.stringify(body), headers: { "content-type": "application/json", accept } };
}

function run({ stdin, detectSkill, ...request }: api.Request & { detectSkill?: boolean }, accept: string): Call {
  const input = stdin instanceof Uint8Array ? { stdin_base64: Buffer.from(stdin).toString("base64") } : { stdin };
  // An older daemon refuses the field, whatever its value.
  return post("/v1/execute", { ...request, ...input, ...(detectSkill && { detect_skill: true }) }, accept);
}

function events(text: string): api.StreamEvent[] {
  const line = JSON.parse(text) as Line;
  if (line.error) throw new SkilldError(line.error.detail, line.error.code, line.error.status);
  if (line.result) return [{ type: "result", result: line.result }];
  return (["stdout", "stderr"] as const).flatMap((type) => {
    const exact = line[`${type}_base64`];
    const data = exact ? Buffer.from(exact, "base64") : Buffer.from(line[type] ?? "");
    return data.length > 0 ? [{ type, data }] : [];
  });
}
