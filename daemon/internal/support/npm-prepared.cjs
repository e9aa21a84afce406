// Tells npm-wrapper.sh whether the sandbox has the packages that a command line of
// npm, npx, bun or bunx asks for. It prints nothing where the tool itself is to run,
// which is also so for any option that it does not know.
"use strict";
const fs = require("node:fs");
const path = require("node:path");
const { createRequire } = require("node:module");

const [tool, ...args] = process.argv.slice(2);
const online = (process.env.SKILLD_INDEXES ?? "").includes("npm");
const searchPath = (process.env.PATH ?? "").split(":").filter((dir) => path.isAbsolute(dir) && dir !== path.join(__dirname, "bin"));
const globalRoots = searchPath.map((dir) => path.join(dir, dir.endsWith("/node_modules/.bin") ? ".." : "../lib/node_modules"));
// These are installed for their program, which an image may have in another form.
const runners = ["bun", "tsx"];
// These options do not change which packages are wanted.
const neutral =
  /^(-[ysqfDEOPS]|--(yes|no|no-install|silent|quiet|verbose|force|dev|exact|(no-)?save(-\w+)?|(prefer-)?offline|legacy-peer-deps|ignore-scripts|frozen-lockfile|no-(audit|fund|progress|summary|package-lock|optional|update-notifier)|(audit|fund|progress|loglevel)=\w+))$/;

const attempt = (action) => {
  try {
    return action();
  } catch {
    return undefined;
  }
};
const readPackage = (dir) => attempt(() => JSON.parse(fs.readFileSync(path.join(dir, "package.json"), "utf8").replace(/^\uFEFF/, "")));
const upFrom = (dir) => (dir === "/" ? [dir] : [dir, ...upFrom(path.dirname(dir))]);
const localRoots = (dir) => upFrom(dir).map((above) => path.join(above, "node_modules"));
const firstIn = (dirs, name) => dirs.map((dir) => path.join(dir, name)).find((file) => fs.existsSync(file));
const isWritable = (dir) => attempt(() => fs.accessSync(dir, fs.constants.W_OK) ?? true);
const anyVersion = (range) => ["", "*", "latest"].includes(range);

// parse returns a registry's package, and nothing for a path, an archive or a URL.
function parse(spec) {
  const match = /^((?:@[\w.-]+\/)?\w[\w.-]*)(?:@([^:/]*))?$/.exec(spec);
  return match && !/\.(tgz|tar|tar\.gz)$/.test(spec) ? { name: match[1], range: match[2] ?? "" } : undefined;
}

function satisfies(version, range) {
  // A manifest's URL or alias was followed when the package was prepared.
  if (anyVersion(range) || range === version || /[:/]/.test(range)) return true;
  const semver = globalThis.Bun?.semver ?? attempt(() => createRequire(fs.realpathSync(firstIn(searchPath, "npm")))("semver"));
  return semver?.satisfies(version, range) ?? false;
}

// find returns the folder of the first package of that name, if its version fits.
function find({ name, range }, roots) {
  const dir = firstIn(roots, name);
  const found = dir && readPackage(dir);
  return found && satisfies(found.version, range) ? dir : undefined;
}

const isRunner = ({ name, range }) => runners.includes(name) && anyVersion(range) && firstIn(searchPath, name);

// report leaves a line for the run's hint.
function report(missing) {
  const specs = missing.map(({ name, range }) => (anyVersion(range) ? name : `${name}@${range}`));
  if (!online && specs.every(parse)) console.error(`skilld: these npm packages are not prepared: ${JSON.stringify(specs)}`);
}

// install returns true if the tool has nothing left to do.
function install(words) {
  let cwd = process.cwd();
  let global = false;
  let production = process.env.NODE_ENV === "production";
  let wanted = [];
  for (let i = 0; i < words.length; i++) {
    const [option, value] = words[i].split(/=(.*)/);
    if (["--prefix", "--cwd"].includes(option)) cwd = path.resolve(value ?? words[++i] ?? "");
    else if (["--omit", "--only"].includes(option)) production = /^(dev|prod)/.test(value ?? words[++i]) || production;
    else if (option === "--loglevel" && !value) i++;
    else if (["-g", "--global", "--location=global"].includes(words[i])) global = true;
    else if (words[i] === "--production") production = true;
    else if (!neutral.test(words[i])) wanted.push(parse(words[i]));
  }
  const bare = wanted.length === 0;
  const dir = upFrom(cwd).find((above) => fs.existsSync(path.join(above, "package.json"))) ?? cwd;
  const project = readPackage(dir);
  const ownPrefix = tool === "bun" || cwd !== process.cwd() || process.env.npm_config_prefix || process.env.NPM_CONFIG_PREFIX;
  const writable = global ? ownPrefix : !fs.existsSync(dir) || isWritable(dir);
  if (wanted.includes(undefined) || (online && writable) || (bare && (global || !project || project.workspaces))) return;
  if (bare) {
    // A skill's folder is read-only, and its tools for development are never prepared.
    const listed = { ...(writable && !production && project.devDependencies), ...project.dependencies };
    wanted = Object.entries(listed).map(([name, range]) => ({ name, range }));
  }

  const links = [];
  let allOwn = true;
  const missing = wanted.filter((each) => {
    const found = find(each, global ? globalRoots : localRoots(dir));
    allOwn &&= found === path.join(dir, "node_modules", each.name);
    // Node does not look among the image's global packages.
    const elsewhere = !found && !global && writable && !firstIn(localRoots(dir), each.name) && find(each, globalRoots);
    if (elsewhere) links.push([elsewhere, path.join(dir, "node_modules", each.name)]);
    return !found && !elsewhere && !isRunner(each);
  });
  if (missing.length > 0) return report(missing);
  if (bare && writable && allOwn) return;
  for (const [target, link] of links) {
    fs.mkdirSync(path.dirname(link), { recursive: true });
    fs.rmSync(link, { force: true }); // a link of an earlier run that leads nowhere
    fs.symlinkSync(target, link);
  }
  console.log(`done up to date: the sandbox has ${bare ? "the dependencies of package.json" : wanted.map(({ name }) => name).join(", ")} already`);
  return true;
}

// Where there is no package.json, npm installs beside the nearest node_modules above,
// and the prepared one is read-only. An empty one keeps it in the working folder.
function keepInWorkingFolder() {
  const above = upFrom(process.cwd());
  const nearest = firstIn(above, "node_modules");
  const elsewhere = args.some((arg) => /^(-g|--(global|location|prefix)\b.*)$/.test(arg));
  if (!elsewhere && nearest && !isWritable(nearest) && !firstIn(above, "package.json")) attempt(() => fs.mkdirSync("node_modules"));
}

function execute(start) {
  let i = start;
  const named = [];
  for (; args[i]?.startsWith("-") && args[i - 1] !== "--"; i++) {
    const [option, value] = args[i].split(/=(.*)/);
    if (["-p", "--package"].includes(option)) named.push(parse(value ?? args[++i] ?? ""));
    else if (option !== "--" && !neutral.test(args[i])) return;
  }
  const command = parse(args[i] ?? "");
  const wanted = named.length > 0 ? named : [command];
  if (!command || wanted.includes(undefined) || (online && wanted.some(({ range }) => range === "latest"))) return;
  const roots = [...localRoots(process.cwd()), ...globalRoots];
  const bins = roots.map((root) => path.join(root, ".bin"));

  let program;
  if (named.length === 0) {
    const dir = find(command, roots);
    const bin = (dir && readPackage(dir).bin) ?? {};
    const files = [...new Set(Object.values(bin))];
    const file = typeof bin === "string" ? bin : (bin[path.basename(command.name)] ?? (files.length === 1 && files[0]));
    program = file ? path.join(dir, file) : isRunner(command) || (command.range === "" && firstIn(bins, command.name));
    if (!program && dir) return;
  } else if (named.every((each) => find(each, roots) || isRunner(each))) {
    program = firstIn([...bins, ...searchPath], command.name);
  }
  if (!program) return report(wanted.filter((each) => !find(each, roots)));
  // Bun's own installs go through the wrapper too. Without Node, only bunx can start a program for Node.
  if (command.name === "bun" && firstIn(searchPath, "bun") && fs.realpathSync(program) === fs.realpathSync(firstIn(searchPath, "bun"))) program = "bun";
  else if (globalThis.Bun) return;
  // `npm exec x -- y` gives x only the y, and the tool knows best what else it takes for itself.
  if (tool === "npm" && args[i - 1] !== "--" && args[i + 1] === "--") i++;
  else if (tool === "npm" && args[i - 1] !== "--" && args.slice(i).some((arg) => arg.startsWith("-"))) return;
  console.log(`run ${i + 1} ${program}`);
}

if (tool === "npx" || tool === "bunx") execute(0);
else if (args[0] === "x" || args[0] === "exec") execute(1);
else {
  const verb = args.findIndex((arg, i) => !arg.startsWith("-") && !["--prefix", "--loglevel"].includes(args[i - 1]));
  const installs = (arg) => ["install", "i", "add", "a", "ci"].includes(arg);
  const done = installs(args[verb]) && install(args.filter((_, i) => i !== verb));
  if (!done && tool === "npm" && args.some(installs)) keepInWorkingFolder();
}
