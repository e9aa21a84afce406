#!/usr/bin/env node
// Writes a JSON array of objects, or JSON Lines, as a CSV file.
import { readFile, writeFile } from "node:fs/promises";
import path from "node:path";
import { buffer } from "node:stream/consumers";
import { parseArgs } from "node:util";

const OUTPUTS = "/mnt/user-data/outputs";

function isObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function parse(text, where) {
  try {
    return JSON.parse(text, (key, value) => {
      if (typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER) {
        throw new Error(`the number in ${JSON.stringify(key)} would lose digits; put it in quotes`);
      }
      return value;
    });
  } catch (error) {
    throw new Error(`${where}: ${error.message}`);
  }
}

function parseLines(text) {
  return text.split("\n").flatMap((line, i) => (line.trim() ? [parse(line, `line ${i + 1}`)] : []));
}

// flatten adds a record's fields to row, by their dotted names.
function flatten(record, prefix, row) {
  for (const [key, value] of Object.entries(record)) {
    const name = prefix + key;
    if (isObject(value) && Object.keys(value).length > 0) {
      flatten(value, `${name}.`, row);
    } else if (row.has(name)) {
      throw new Error(`two fields would share the column ${JSON.stringify(name)}`);
    } else {
      row.set(name, value);
    }
  }
  return row;
}

function cell(value) {
  if (value === undefined || value === null) return "";
  let text = typeof value === "string" ? value : JSON.stringify(value);
  if (/^[=+\-@\t\r]/.test(text) && !/^[+-][\d.]+(e[+-]?\d+)?$/i.test(text)) text = `'${text}`;
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

async function main() {
  const { values: options, positionals } = parseArgs({
    options: { lines: { type: "boolean" }, output: { type: "string" } },
    allowPositionals: true,
  });
  if (positionals.length > 1) throw new Error("usage: convert.mjs [--lines] [--output PATH] [FILE]");
  const [file = "-"] = positionals;

  const bytes = await (file === "-" ? buffer(process.stdin) : readFile(file));
  const text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  const byLine = options.lines || /\.(jsonl|ndjson)$/i.test(file);
  const records = byLine ? parseLines(text) : [parse(text, "the input")].flat();
  if (records.length === 0) throw new Error("the input has no records");

  const rows = records.map((record, i) => {
    if (!isObject(record)) throw new Error(`record ${i + 1} is not an object`);
    return flatten(record, "", new Map());
  });
  const columns = [...new Set(rows.flatMap((row) => [...row.keys()]))];
  const table = [columns, ...rows.map((row) => columns.map((name) => row.get(name)))];

  const name = file === "-" ? "table" : path.parse(file).name;
  const output = options.output ?? path.join(OUTPUTS, `${name}.csv`);
  await writeFile(output, table.map((line) => `${line.map(cell).join(",")}\n`).join(""));
  console.log(`wrote ${rows.length} rows and ${columns.length} columns to ${output}`);
}

main().catch((error) => {
  console.error(`json-to-csv: ${error.message}`);
  process.exitCode = 1;
});
