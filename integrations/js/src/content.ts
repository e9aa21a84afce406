// A file's bytes, as deepagents' tools read and edit them.
import { posix } from "node:path";

import type { ReadResult } from "deepagents";

// deepagents hands these to the model as media.
const MEDIA = new Map(
  Object.entries({
    "image/png": ".png",
    "image/jpeg": ".jpg .jpeg",
    "image/gif": ".gif",
    "image/webp": ".webp",
    "image/heic": ".heic",
    "image/heif": ".heif",
    "audio/mpeg": ".mp3",
    "audio/wav": ".wav",
    "audio/aiff": ".aiff",
    "audio/aac": ".aac",
    "audio/ogg": ".ogg",
    "audio/flac": ".flac",
    "video/mp4": ".mp4",
    "video/webm": ".webm",
    "video/mpeg": ".mpeg .mpg",
    "video/quicktime": ".mov",
    "video/x-msvideo": ".avi",
    "video/x-flv": ".flv",
    "video/x-ms-wmv": ".wmv",
    "video/3gpp": ".3gpp",
    "application/pdf": ".pdf",
    "application/vnd.ms-powerpoint": ".ppt",
    "application/vnd.openxmlformats-officedocument.presentationml.presentation": ".pptx",
  }).flatMap(([type, extensions]) => extensions.split(" ").map((extension) => [extension, type] as const)),
);

export function mediaType(path: string): string | undefined {
  return MEDIA.get(posix.extname(path).toLowerCase());
}

export function page(data: Buffer, offset: number, limit: number): ReadResult {
  if (data.includes(0)) return { error: "the file is not UTF-8 text; use the shell to inspect or convert it" };
  const mimeType = "text/plain";
  const lines = new TextDecoder().decode(data).split(/\r?\n/);
  if (lines.at(-1) === "") lines.pop();
  if (lines.length === 0) return { content: "System reminder: File exists but has empty contents", mimeType };
  if (limit <= 0) return { content: "", mimeType };
  if (offset >= lines.length) return { error: `offset ${offset} is past the file's ${lines.length} lines` };
  const endLine = Math.min(offset + limit, lines.length);
  return {
    content: lines.slice(offset, endLine).join("\n"),
    mimeType,
    totalLines: lines.length,
    startLine: offset + 1,
    endLine,
    nextOffset: endLine < lines.length ? endLine : undefined,
  };
}

/** Works on bytes, so that all outside the match stays as it is. */
export function replace(
  data: Buffer,
  oldText: string,
  newText: string,
  every: boolean,
): { error: string } | { data: Buffer; occurrences: number } {
  if (!oldText) return data.length > 0 ? { error: "old_string is empty" } : { data: Buffer.from(newText), occurrences: 1 };
  // The model was shown LF. In a file of both kinds, lines that do end with LF are matched first.
  const withCRLF = (text: string) => text.replace(/\r?\n/g, "\r\n");
  const matchesLF = oldText !== withCRLF(oldText) && data.toString().replaceAll("\r\n", "\r").includes(oldText);
  const useCRLF = !matchesLF && data.includes("\r\n") && data.includes(withCRLF(oldText));
  const bytesOf = (text: string) => Buffer.from(useCRLF ? withCRLF(text) : text).toString("latin1");
  const parts = data.toString("latin1").split(bytesOf(oldText));
  const occurrences = parts.length - 1;
  if (occurrences === 0) return { error: "old_string was not found in the file" };
  if (occurrences > 1 && !every) {
    return { error: `old_string is in the file multiple times (${occurrences}); add lines around it, or set replace_all` };
  }
  return { data: Buffer.from(parts.join(bytesOf(newText)), "latin1"), occurrences };
}
