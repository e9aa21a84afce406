// Reads a run's output, which comes as one JSON event a line.
import { SkilldError } from "./error.js";
import type { Problem, Result, StreamEvent } from "./types.js";

type Line = Partial<Pick<Result, "stdout" | "stderr" | "stdout_base64" | "stderr_base64">> & {
  offset?: number;
  result?: Result;
  error?: Problem;
};

/** The error that kept a run from having a result, as opposed to one in reading its events. */
export class RunError extends SkilldError {}

export async function* readEvents(chunks: AsyncIterable<Buffer>): AsyncGenerator<StreamEvent> {
  const decoder = new TextDecoder();
  let rest = "";
  let done = false;
  for await (const chunk of chunks) {
    const lines = (rest + decoder.decode(chunk, { stream: true })).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines.filter(Boolean)) {
      for (const event of parse(line)) {
        done ||= event.type === "result";
        yield event;
      }
    }
  }
  if (!done) throw new SkilldError("the stream ended before the run's result", "unreachable");
}

function parse(text: string): StreamEvent[] {
  const line = JSON.parse(text) as Line;
  if (line.error) throw new RunError(line.error.detail, line.error.code, line.error.status);
  if (line.result) return [{ type: "result", result: line.result }];
  return (["stdout", "stderr"] as const).flatMap((type) => {
    const exact = line[`${type}_base64`];
    const data = exact ? Buffer.from(exact, "base64") : Buffer.from(line[type] ?? "");
    return data.length > 0 ? [{ type, data, ...(line.offset && { offset: line.offset }) }] : [];
  });
}
