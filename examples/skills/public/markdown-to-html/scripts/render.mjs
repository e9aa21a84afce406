import { readFileSync } from "node:fs";
import { marked } from "marked";

const file = process.argv[2] ?? "/dev/stdin";
let markdown;
try {
  markdown = new TextDecoder().decode(readFileSync(file));
} catch (error) {
  console.error(`cannot read ${file}: ${error.message}`);
  process.exit(1);
}
process.stdout.write(marked.parse(markdown));
