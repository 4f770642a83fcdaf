// Print a line of JSON for each argument: a text, or the path of a picture.
//
// npm install
// node predict.mjs INPUT...

import { readFileSync, realpathSync } from "node:fs";
import { fileURLToPath } from "node:url";

process.env.ORT_DISABLE_TELEMETRY ??= "1"; // Or it would report its use to Microsoft.
const { default: ort } = await import("onnxruntime-node");

const here = (name) => fileURLToPath(new URL(name, import.meta.url));
const readJson = (name) => JSON.parse(readFileSync(here(name), "utf8"));
const settings = readJson("settings.json");
const session = await ort.InferenceSession.create(here("model.onnx"));
const tokenizers = {};
// Texts are stripped of what Python counts as white space, which is not quite what `trim` does.
const isText = (letter) => /[^\p{White_Space}\x1c-\x1f]/u.test(letter);

// All the text's tokens, for each network. The graph reads them in chunks.
async function textInputs(given) {
  const { Tokenizer } = await import("@huggingface/tokenizers");
  const letters = [...given];
  const stripped = letters.slice(letters.findIndex(isText), letters.findLastIndex(isText) + 1);
  const text = stripped.join("").normalize("NFC");
  const inputs = {};
  for (const [name, part] of Object.entries(settings.texts)) {
    tokenizers[name] ??= new Tokenizer(readJson(part.tokenizer), {});
    const hasPrefix = part.own_prefixes.some((prefix) => text.startsWith(prefix));
    let whole = hasPrefix ? text : part.prefix + text;
    // This tokenizer would lower a word's last sigma to its final form, unlike the model's.
    if (part.lowercases) whole = whole.replaceAll("Σ", "σ");
    const { ids } = tokenizers[name].encode(whole);
    inputs[name] = new ort.Tensor("int64", BigInt64Array.from(ids, BigInt));
  }
  return inputs;
}

// The picture upright, and in sRGB on white. The graph resizes it as Pillow does.
async function pictureInputs(path) {
  const { default: sharp } = await import("sharp");
  const seen = sharp(path).rotate().flatten({ background: "white" }).toColourspace("srgb");
  const { data, info } = await seen.raw().toBuffer({ resolveWithObject: true });
  return { pixels: new ort.Tensor("uint8", data, [info.height, info.width, 3]) };
}

// The `label`, and the graph's other outputs.
export async function predict(given) {
  const outputs = await session.run(await (settings.texts ? textInputs : pictureInputs)(given));
  const answer = {};
  for (const [name, output] of Object.entries(outputs)) answer[name] = unpack(output)[0];
  const { task, classes } = settings;
  if (task === "tags") answer.label = classes.filter((_, at) => answer.label[at]);
  if (task === "numbers") {
    answer.label = answer.predictions.length > 1 ? answer.predictions : answer.predictions[0];
  }
  for (const name of ["probabilities", "scores"].filter((name) => name in answer)) {
    answer[name] = Object.fromEntries(classes.map((label, at) => [label, answer[name][at]]));
  }
  return answer;
}

// A tensor as nested arrays. An integer that a number cannot hold becomes its digits.
function unpack({ type, data, dims }) {
  const integer = (value) => (Number.isSafeInteger(Number(value)) ? Number(value) : String(value));
  let values = Array.from(data, { bool: Boolean, int64: integer }[type]);
  for (const size of dims.slice(1).reverse()) {
    const flat = values;
    const row = (_, at) => flat.slice(at * size, (at + 1) * size);
    values = Array.from({ length: flat.length / size }, row);
  }
  return values;
}

if (process.argv[1] && realpathSync(process.argv[1]) === fileURLToPath(import.meta.url)) {
  if (process.argv.length < 3) {
    console.error("node predict.mjs INPUT...");
    process.exit(1);
  }
  for (const given of process.argv.slice(2)) console.log(JSON.stringify(await predict(given)));
}
