// Prints, as JSON, each function's own weight in the first event of a page, as the page's script works it out.
import { readFileSync } from "node:fs";
import { Engine } from "../data/engine";
import { inflate } from "../data/reader";
import { Recording } from "../data/recording";
import { functionSums } from "../stacks/functions";
import { View } from "../stacks/view";
import { defaultState } from "../state";

const page = readFileSync(process.argv[2], "utf8");
const block = (id) => page.split(`id="${id}">`)[1].split("</script>")[0];
const engine = await Engine.load(await inflate(block("engine")));
const recording = new Recording(JSON.parse(block("data")), await inflate(block("numbers")), engine);
const { selection, shape, labels } = new View(recording, defaultState(), "functions");
console.log(JSON.stringify(functionSums(selection, shape, labels).map(({ label, own }) => [label.name, own])));
