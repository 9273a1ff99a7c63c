// Reads a file with the importer inside speedscope's bundle, and prints what it made of it as JSON.
//
//     node speedscope_probe.mjs BUNDLE FILE
import { readFileSync } from "node:fs";
import { runInNewContext } from "node:vm";

const [bundle, file] = process.argv.slice(2).map((path) => readFileSync(path, "utf8"));

// The bundle ends by drawing the page. It is made to hand over its importer instead.
const [, importer] =
  bundle.match(/async function (\w+)\(\w+,\w+\)\{[^}]*importProfileGroupFromText/);
const code = `${bundle.slice(0, bundle.lastIndexOf("console.log(`speedscope v"))}
    return ${importer}})()`;

// It stands in for every part of a browser.
const anything = new Proxy(function () {}, {
  get: (_, key) => (key === Symbol.toPrimitive ? () => "" : anything),
  apply: () => anything,
  construct: () => anything,
});
const browser = Object.fromEntries(
  ["window", "self", "document", "navigator", "matchMedia", "console"].map((name) => [name, anything]));
const globals = { ...browser, TextDecoder, TextEncoder, setTimeout };

runInNewContext(code, globals)("file", file).then((group) => {
  const profiles = group.profiles.map((profile) => {
    const functions = [];
    profile.forEachFrame((frame) =>
      functions.push([frame.name, frame.file, frame.getSelfWeight(), frame.getTotalWeight()]));
    return { name: profile.getName(), unit: profile.getWeightUnit(), functions };
  });
  console.log(JSON.stringify({ shown: group.indexToView, profiles }));
});
