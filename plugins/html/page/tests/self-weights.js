// Prints, as JSON, each function's own weight in the first event of a page, as the page's script works it out.
import { readFileSync } from "node:fs";
import { functionSums, pathsOf, weigh } from "../paths.js";
import { decode, inflate } from "../profile.js";
import { defaultState } from "../state.js";

const page = readFileSync(process.argv[2], "utf8");
const block = (id) => page.split(`id="${id}">`)[1].split("</script>")[0];
const profile = decode(JSON.parse(block("data")), await inflate(block("numbers")));
const paths = pathsOf(profile, defaultState(), 0);
const sums = functionSums(paths, weigh(profile, defaultState(), paths));
console.log(JSON.stringify(sums.map(({ key, own }) => [profile.functions[key].name, own.weight])));
