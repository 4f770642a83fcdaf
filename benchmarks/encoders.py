"""Our encoders beside sentence-transformers and transformers, in one process.

python -m benchmarks.encoders               # speed; MLX too where it has a GPU
python -m benchmarks.encoders --agreement   # MLX's vectors and accuracy, on any device
"""

import argparse
import csv
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.data import BANKING, SHARED, Data
from benchmarks.report import table
from gram_mlx import GramClassifier
from gram_mlx.encoders import ImageEncoder, TextEncoder
from gram_mlx.encoders._pictures import square_pixels
from gram_mlx.encoders._runtime import MLX, choose_device
from gram_mlx.encoders._torch import torch_device as pytorch_device

Encode = Callable[[Sequence[Any]], np.ndarray]
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
PEER_BATCH = 32  # sentence-transformers' default


def read_texts(split: str) -> tuple[list[str], list[str]]:
    with open(SHARED / "banking77" / f"{split}.csv", newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))[1:]
    return [text for text, _ in rows], [label for _, label in rows]


def read_photos(split: str) -> tuple[list[Path], list[str]]:
    paths = sorted((SHARED / "flowers" / split).glob("*/*.jpg"))
    return paths, [path.parent.name for path in paths]


def spread(items: Sequence[Any], count: int) -> list[Any]:
    return [items[at * len(items) // count] for at in range(count)]


def sentence_transformers_on(device: str) -> Encode:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(MINILM, device=device)
    return lambda texts: model.encode(texts, batch_size=PEER_BATCH)


def transformers_on(device: str) -> Encode:
    """transformers' DINOv2 in batches, after our decoding."""
    import torch
    from transformers import AutoModel

    model = AutoModel.from_pretrained(ImageEncoder().name).eval().to(device)

    def encode_batch(paths: Sequence[Path]) -> np.ndarray:
        pixels = torch.from_numpy(np.stack([square_pixels(path) for path in paths]))
        with torch.inference_mode():
            return model(pixels.permute(0, 3, 1, 2).to(device)).pooler_output.cpu().numpy()

    return lambda paths: np.concatenate(
        [encode_batch(paths[at : at + PEER_BATCH]) for at in range(0, len(paths), PEER_BATCH)]
    )


def race(contenders: dict[str, Encode], calls: list[list[Any]]) -> dict[str, float]:
    """The median seconds of a call. They take turns, so that a busy spell slows them alike."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for encode in contenders.values():
        encode(calls[0][:PEER_BATCH])
    for items in calls:
        for name, encode in contenders.items():
            start = time.perf_counter()
            encode(items)
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times) for name, times in seconds.items()}


def speed(repeats: int) -> str:
    torch_device = pytorch_device(None, "text")
    devices = dict.fromkeys(["cpu", choose_device(None)])
    for_texts = {"sentence-transformers": sentence_transformers_on(torch_device)}
    for_photos = {"transformers": transformers_on(torch_device)}
    for device in devices:
        for_texts[f"ours, {device}"] = TextEncoder(MINILM, device=device).encode
        for_photos[f"ours, {device}"] = ImageEncoder(device=device).encode

    texts, photos = read_texts("test")[0], read_photos("train")[0]
    paragraphs = [" ".join(texts[at : at + 4 + at % 7]) for at in spread(range(3000), 32)]
    many_texts, many_photos = (512, 16) if torch_device == "cpu" else (3080, 100)
    works = [
        ("one string", for_texts, [[text] for text in spread(texts, 20 * repeats)]),
        ("32 texts", for_texts, [spread(texts, 32)] * repeats),
        (f"{many_texts:,} texts", for_texts, [spread(texts, many_texts)] * repeats),
        ("32 paragraphs", for_texts, [paragraphs] * repeats),
        ("one photo", for_photos, [[photo] for photo in spread(photos, 2 * repeats)]),
        (f"{many_photos} photos", for_photos, [spread(photos, many_photos)] * repeats),
    ]
    rows = []
    for work, contenders, calls in works:
        seconds = race(contenders, calls)
        peer = next(iter(seconds.values()))
        for name, taken in seconds.items():
            rate = len(calls[0]) / taken
            rows.append([work, name, f"{1000 * taken:,.1f}", f"{rate:,.0f}", f"{taken / peer:.2f}"])
    return table(["work", "encoder", "ms", "a second", "time / peer's"], rows)


def agreement(texts: int, photos: int) -> str:
    """A model learns the peer's vectors, and is tested on the peer's and on MLX's."""
    rows = []
    if texts:
        banking, intents = Data.read(BANKING), np.load(BANKING)["classes"]
        model = GramClassifier(2000).fit(banking.x_train, intents[banking.y_train])
        sample = (spread(part, texts) for part in read_texts("test"))
        rows.append(
            compare(
                model, TextEncoder(MINILM, device=MLX), sentence_transformers_on("cpu"), *sample
            )
        )
    if photos:
        peer = transformers_on("cpu")
        flowers, kinds = (spread(part, 25) for part in read_photos("train"))
        model = GramClassifier(2000).fit(peer(flowers), kinds)
        sample = (spread(part, photos) for part in read_photos("test"))
        rows.append(compare(model, ImageEncoder(device=MLX), peer, *sample))
    header = ["model", "examples", "least cosine", "accuracy, peer", "accuracy, MLX", "recognised"]
    return table(header, rows)


def compare(model: GramClassifier, encoder: Any, peer: Encode, items: list, labels: list) -> list:
    theirs, ours = (encode(items).astype(float) for encode in (peer, encoder.encode))
    lengths = np.linalg.norm(theirs, axis=1) * np.linalg.norm(ours, axis=1)
    distance = 1 - ((theirs * ours).sum(axis=1) / lengths).min()
    scores = [f"{model.score(vectors, labels):.1%}" for vectors in (theirs, ours)]
    known = GramClassifier(64).fit(theirs, labels).has_learned(ours, labels).sum()
    return [encoder.name, len(items), f"1 - {distance:.0e}", *scores, known]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--agreement", action="store_true")
    parser.add_argument("--texts", type=int, default=77, help="for --agreement, of 3,080")
    parser.add_argument("--photos", type=int, default=5, help="for --agreement, of 50")
    args = parser.parse_args()
    if not BANKING.exists():
        parser.error(f"it needs the real data sets in {SHARED}")
    print(agreement(args.texts, args.photos) if args.agreement else speed(args.repeats))


if __name__ == "__main__":
    main()
