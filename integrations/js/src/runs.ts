// Runs that a framework asked for, unaware of what the daemon accepts.
//
// The daemon alone knows its limits and which variables it refuses, and it refuses before anything has run. So an
// adapter asks, leaves out the part that was refused, and asks again. That never grants a run more.
// It does the same for a session that has ended, with a new one.
import { warnOnce } from "./agent.js";
import type { Client } from "./client.js";
import { SkilldError } from "./error.js";
import type { ThreadSession } from "./thread-session.js";
import type { Request, Result } from "./types.js";

export async function run(client: Client, request: Request, signal: AbortSignal, thread?: ThreadSession): Promise<Result> {
  const notes: string[] = [];
  for (let recovered = false; ; ) {
    let session: string | undefined;
    try {
      signal.throwIfAborted();
      session = await thread?.open(request.limits);
      const result = await client.execute({ ...request, session }, { signal });
      if (session) thread?.noteFolder(session, result);
      // What was left out concerns the model only where it may explain a failure.
      return result.status === "ok" ? result : { ...result, hint: [result.hint, ...notes].filter(Boolean).join(" ") };
    } catch (error) {
      if (!(error instanceof SkilldError)) throw error;
      if (session && !recovered && ["session_ended", "session_not_found"].includes(error.code)) {
        recovered = true;
        // In another folder, a command such as `rm -r *` would hit other files than the model meant.
        request = { ...request, cwd: await thread?.lose(session, error) };
      } else if (session && error.code === "invalid_limit") {
        // The workspace's session was opened elsewhere with higher limits. A fresh sandbox keeps the lower ones.
        thread = undefined;
      } else {
        const rest = reduce(request, error, notes);
        if (!rest) throw error;
        request = rest;
      }
    }
  }
}

/** Returns the request without what the daemon refused, if that is worth sending. */
function reduce(request: Request, { code, message }: SkilldError, notes: string[]): Request | undefined {
  if (code === "invalid_request" && "command" in request && request.detectSkill && message.includes('no field "detect_skill"')) {
    warnOnce("The daemon is too old to detect skills, so commands get nothing from a skill's entry.");
    return { ...request, detectSkill: false };
  }
  // A limit above the operator's, which may be one skill's, gives way to it.
  const limit = Object.keys(request.limits ?? {}).find((key) => message.endsWith(`limits.${key}`));
  if (code === "limit_exceeded" && limit) return { ...request, limits: without(request.limits, limit) };
  const name = Object.keys(request.env ?? {}).find((key) => message.includes(`cannot set ${key}:`));
  if (code === "env_not_allowed" && name) {
    const note = `The variable ${name} was left out, since ${message}.`;
    notes.push(note);
    warnOnce(note);
    return { ...request, env: without(request.env, name) };
  }
  return undefined;
}

function without<T>(record: Record<string, T> | undefined, name: string): Record<string, T> {
  return Object.fromEntries(Object.entries(record ?? {}).filter(([key]) => key !== name));
}
