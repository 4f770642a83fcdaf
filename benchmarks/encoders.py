"""Our encoders beside the libraries, with the same networks on both sides, as Markdown.

encoding: in one process, against sentence-transformers, transformers and a published ONNX graph
processes: whole scripts, against sentence-transformers with logistic regression
"""

import argparse
import csv
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.data import SHARED
from benchmarks.report import table
from gram_mlx.encoders import ImageEncoder, TextEncoder
from gram_mlx.encoders._pictures import square_pixels
from gram_mlx.encoders._runtime import choose_device, torch_device
from gram_mlx.encoders._text import DEFAULT

Encode = Callable[[Sequence[Any]], np.ndarray]
MINILM, PUBLISHED = "sentence-transformers/all-MiniLM-L6-v2", "Xenova/all-MiniLM-L6-v2"
DINOV2 = "facebook/dinov2-small"
PEER_BATCH = 32  # sentence-transformers' default

# Each script takes the name of the encoder. The first of a side learns, and the second asks.
OUR_SCRIPTS = (
    """
import sys
from gram_mlx import Learner
learner = Learner(sys.argv[1], cache=False)
learner.learn("train.csv")
learner.save("model.gram")
print(*learner.predict("test.csv"), sep="\\n")
""",
    """
from gram_mlx import Learner
print(Learner.load("model.gram").predict(["Where is my new card?"]))
""",
)
PEER_START = """
import csv, pickle, sys
import numpy as np
from sentence_transformers import SentenceTransformer
models = {name: SentenceTransformer(name, local_files_only=True) for name in sys.argv[1].split("+")}
def encode(texts):
    return np.hstack([
        model.encode(texts, prompt="query: " if "e5" in name else None, normalize_embeddings=True)
        for name, model in models.items()
    ])
"""
PEER_SCRIPTS = (
    PEER_START
    + """
from sklearn.linear_model import LogisticRegressionCV
def read(path):
    return zip(*list(csv.reader(open(path, newline="", encoding="utf-8")))[1:])
texts, labels = read("train.csv")
head = LogisticRegressionCV().fit(encode(list(texts)), labels)
pickle.dump(head, open("head.pickle", "wb"))
print(*head.predict(encode(list(next(read("test.csv"))))), sep="\\n")
""",
    PEER_START
    + """
print(pickle.load(open("head.pickle", "rb")).predict(encode(["Where is my new card?"])))
""",
)


def read_columns(path: str, *names: str) -> list[tuple[str, ...]]:
    with open(SHARED / path, newline="", encoding="utf-8") as file:
        return [tuple(row[name] for name in names) for row in csv.DictReader(file)]


def read_photos(split: str) -> tuple[list[Path], list[str]]:
    paths = sorted((SHARED / "flowers" / split).glob("*/*.jpg"))
    return paths, [path.parent.name for path in paths]


def spread(items: Sequence[Any], count: int) -> list[Any]:
    return [items[at * len(items) // count] for at in range(count)]


def published_graph(tokenizer: Any) -> Encode:
    """ONNX Runtime with its defaults, on batches sorted by length as sentence-transformers' are."""
    import onnxruntime
    from huggingface_hub import hf_hub_download

    session = onnxruntime.InferenceSession(hf_hub_download(PUBLISHED, "onnx/model.onnx"))

    def encode(texts: Sequence[str]) -> np.ndarray:
        order, parts = np.argsort([-len(text) for text in texts]), []
        for start in range(0, len(texts), PEER_BATCH):
            batch = [texts[at] for at in order[start : start + PEER_BATCH]]
            inputs = dict(tokenizer(batch, padding=True, truncation=True, return_tensors="np"))
            sums = np.einsum(
                "nt,ntw->nw",
                inputs["attention_mask"].astype(np.float32),
                session.run(None, inputs)[0],
            )
            parts.append(sums / np.linalg.norm(sums, axis=1, keepdims=True))
        return np.concatenate(parts)[np.argsort(order)]

    return encode


def transformers_on(device: str) -> Encode:
    """transformers' DINOv2 in batches, after the same decoding as ours."""
    import torch
    from transformers import AutoModel

    model = AutoModel.from_pretrained(DINOV2).eval().to(device)

    def encode_batch(paths: Sequence[Path]) -> np.ndarray:
        pixels = torch.from_numpy(np.stack([square_pixels(path) for path in paths]))
        with torch.inference_mode():
            return model(pixels.permute(0, 3, 1, 2).to(device)).pooler_output.cpu().numpy()

    return lambda paths: np.concatenate(
        [encode_batch(paths[at : at + PEER_BATCH]) for at in range(0, len(paths), PEER_BATCH)]
    )


def race(contenders: dict[str, Callable[[], Any]], repeats: int) -> dict[str, tuple[float, Any]]:
    """Each one's median seconds and result. They take turns, so that a busy spell slows all."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    results = {}
    for _ in range(repeats):
        for name, work in contenders.items():
            time.sleep(0.1)  # The last one's idle threads spin for a while.
            start = time.perf_counter()
            results[name] = work()
            seconds[name].append(time.perf_counter() - start)
    return {name: (statistics.median(seconds[name]), results[name]) for name in contenders}


def peak() -> float:
    """The CPU's float32 operations a second, in the best of some large products by NumPy's BLAS."""
    square = np.ones((3072, 3072), np.float32)
    seconds = min(race({"": lambda: square @ square}, 1)[""][0] for _ in range(6))
    return 2 * len(square) ** 3 / seconds


def operations(lengths: Sequence[int], layers: float, width: int = 384) -> float:
    """In the products of a transformer's layers, for these numbers of tokens and no padding."""
    return layers * sum(24 * tokens * width**2 + 4 * tokens**2 * width for tokens in lengths)


def encoding(repeats: int) -> Iterator[list[str]]:
    from sentence_transformers import SentenceTransformer

    device = torch_device(None, "text")
    library = SentenceTransformer(MINILM, device=device)
    for_texts = {
        "sentence-transformers": library.encode,
        "published ONNX graph": published_graph(library.tokenizer),
    }
    for_photos = {"transformers": transformers_on(device)}
    for ours in dict.fromkeys(["cpu", choose_device(None)]):
        for_texts[f"ours, {ours}"] = TextEncoder(MINILM, device=ours).encode
        for_photos[f"ours, {ours}"] = ImageEncoder(DINOV2, device=ours).encode

    short = spread([text for (text,) in read_columns("banking77/test.csv", "text")], 2500)
    long = spread(
        [text for (text,) in read_columns("reviews/test.csv", "Review Text") if text], 500
    )
    photos, fastest = read_photos("train")[0][::2], peak()
    for work, contenders, items, turns in [
        ("2,500 short texts", for_texts, short, repeats),
        ("500 reviews", for_texts, long, repeats),
        ("one text", for_texts, short[:1], 5 * repeats),
        ("50 photos", for_photos, photos, repeats),
        ("one photo", for_photos, photos[:1], 2 * repeats),
    ]:
        if contenders is for_texts:
            needed = operations([len(ids) for ids in library.tokenizer(items)["input_ids"]], 6)
        else:  # Of the last layer, only the keys and values are needed: a sixth.
            needed = operations([257] * len(items), 11 + 1 / 6)
        for encode in contenders.values():
            encode(items[:4])
        results = race({name: partial(each, items) for name, each in contenders.items()}, turns)
        peer_seconds, right = next(iter(results.values()))
        for name, (seconds, vectors) in results.items():
            gap = (np.linalg.norm(vectors - right, axis=1) / np.linalg.norm(right, axis=1)).max()
            share = f"{needed / seconds / fastest:.0%} of {fastest / 1e9:.0f} GFLOP/s"
            yield [
                work,
                name,
                f"{seconds:.3g}",
                f"{peer_seconds / seconds:.2f}",
                share,
                f"{gap:.0e}",
            ]


def processes(name: str, repeats: int) -> Iterator[list[str]]:
    """2,500 texts of Banking77 are learned, and 500 others predicted."""
    TextEncoder(name).encode(["Download it first."])
    train, test = (
        read_columns(f"banking77/{part}.csv", "text", "category") for part in ("train", "test")
    )
    train, test = spread(train, 2500), spread(test, 500)
    settings = os.environ | {"PYTHONPATH": str(Path(__file__).resolve().parents[1])}
    with tempfile.TemporaryDirectory() as folder:
        for part, rows in {"train": train, "test": test}.items():
            with open(f"{folder}/{part}.csv", "w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows([("text", "label"), *rows])

        def run(script: str) -> list[str]:
            if script is OUR_SCRIPTS[0]:
                Path(folder, "model.gram").unlink(missing_ok=True)
            command = [sys.executable, "-c", script, name]
            done = subprocess.run(command, cwd=folder, env=settings, capture_output=True, text=True)
            if done.returncode:
                raise RuntimeError(done.stderr)
            return done.stdout.splitlines()

        for work, theirs, ours in zip(
            ("a CSV", "one new text"), PEER_SCRIPTS, OUR_SCRIPTS, strict=True
        ):
            results = race({"peer": partial(run, theirs), "ours": partial(run, ours)}, repeats)
            for side, (seconds, found) in results.items():
                right = np.equal(found, [label for _, label in test]) if work == "a CSV" else None
                accuracy = "" if right is None else f"{right.mean():.1%}"
                speed = results["peer"][0] / seconds
                yield [
                    work,
                    "the pair" if name == DEFAULT else name,
                    side,
                    f"{seconds:.1f}",
                    f"{speed:.2f}",
                    accuracy,
                ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "part", nargs="?", choices=["encoding", "processes"], help="by default both"
    )
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--encoder", nargs="+", default=[MINILM, DEFAULT], help="for the processes")
    args = parser.parse_args()
    if not SHARED.exists():
        parser.error(f"it needs the real data sets in {SHARED}")
    if args.part != "processes":
        header = ["work", "encoder", "s", "speed", "share of the CPU's peak", "gap from the peer"]
        print(table(header, encoding(args.repeats)), end="\n\n")
    if args.part != "encoding":
        rows = [row for name in args.encoder for row in processes(name, args.repeats)]
        print(table(["from", "networks", "script", "s", "speed", "accuracy"], rows))


if __name__ == "__main__":
    main()
