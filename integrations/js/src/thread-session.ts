// The session that an adapter keeps for one conversation thread, where the daemon allows one.
import { warnOnce, WORKSPACE_DIR } from "./agent.js";
import type { Client } from "./client.js";
import { SkilldError } from "./error.js";
import { Session } from "./session.js";
import type { Limits, Result } from "./types.js";

// How long it takes an adapter to notice that sessions were turned on.
const ASK_AGAIN_MS = 60_000;

/** Opens a session on a workspace at the first command, and another once that has ended. */
export class ThreadSession {
  readonly #client: Client;
  readonly #workspace: string;
  #id: string | undefined;
  #opening: Promise<string | undefined> | undefined;
  #askAt = 0;
  #loss = "";
  /** Where the model believes that it is. A session that has ended no longer tells. */
  #folder = WORKSPACE_DIR;

  constructor(client: Client, workspace: string) {
    this.#client = client;
    this.#workspace = workspace;
  }

  /** Returns the session's id, if there can be one now. It takes no signal, so that none is opened and then forgotten. */
  async open(limits: Limits = {}): Promise<string | undefined> {
    if (this.#id !== undefined || performance.now() < this.#askAt) return this.#id;
    this.#opening ??= this.#tryToOpen(limits).finally(() => (this.#opening = undefined));
    return this.#opening;
  }

  async #tryToOpen(limits: Limits): Promise<string | undefined> {
    try {
      return (this.#id = await this.#findOrOpen(limits));
    } catch (error) {
      // The caller leaves out a limit that is too high, and asks again.
      if (!(error instanceof SkilldError) || ["unreachable", "limit_exceeded"].includes(error.code)) throw error;
      if (error.code !== "session_limit") this.#askAt = performance.now() + ASK_AGAIN_MS;
      // An older daemon has no such route.
      if (error.code !== "route_not_found") warnOnce(`Commands run without a session: ${error.message}`);
      return undefined;
    }
  }

  async #findOrOpen({ memory, cpus, pids, disk }: Limits): Promise<string | undefined> {
    const { sessions, max } = await this.#client.sessions();
    // The thread may have one from another worker, or from before this program's restart.
    const found = sessions.find(({ workspace, skill }) => workspace === this.#workspace && !skill);
    if (found) return found.id;
    if (max === 0) this.#askAt = performance.now() + ASK_AGAIN_MS;
    if (sessions.length >= max) return undefined; // asking would only put a refusal in the audit log
    // The other limits are each command's. Here, a timeout would be the session's lifetime.
    const session = await this.#client.openSession({ workspace: this.#workspace, limits: { memory, cpus, pids, disk } });
    if (this.#folder !== WORKSPACE_DIR) {
      await session.execute({ command: `cd '${this.#folder.replaceAll("'", "'\\''")}'` }).catch(() => undefined);
    }
    return session.id;
  }

  /** Forgets a session that has ended, and returns the folder that it was in. */
  async lose(id: string, { code, message }: SkilldError): Promise<string> {
    // Until its processes are gone, it is still listed and counted.
    await this.#handle(id).end();
    // Otherwise a parallel command came first.
    if (this.#id === id) {
      this.#id = undefined;
      this.#loss = code === "session_ended" ? message.replace(/^.*?: /, "").replace(/; open a new one$/, "") : "the daemon was restarted";
    }
    return this.#folder;
  }

  /** Learns where a command has left the session. */
  noteFolder(id: string, { cwd }: Result): void {
    if (id === this.#id && cwd) this.#folder = cwd;
  }

  /** Returns what the model has not been told yet. */
  takeNotes(): string[] {
    const why = this.#loss;
    this.#loss = "";
    if (!why) return [];
    const lost = `The shell session of your earlier commands has ended: ${why}. Its background processes and exported variables are gone. Files are kept.`;
    if (this.#id !== undefined) return [lost];
    this.#folder = WORKSPACE_DIR;
    return [
      lost,
      `No new session could be opened. For now, each later command starts in ${WORKSPACE_DIR}, and its processes and variables end with it.`,
    ];
  }

  /** Ends the session, if there is one. If the daemon cannot be asked, it ends when it is idle. */
  async end(): Promise<void> {
    await this.#opening?.catch(() => undefined);
    const id = this.#id;
    this.#id = undefined;
    try {
      if (id !== undefined) await this.#handle(id).end();
    } catch (error) {
      warnOnce(`A session was not ended: ${String(error)}`);
    }
  }

  #handle(id: string): Session {
    return new Session(this.#client, { id, workspace: this.#workspace });
  }
}
