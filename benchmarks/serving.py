"""Measure `gram-mlx serve`: the page's delay, predictions a second, and changes across kills."""

import argparse
import http.client
import itertools
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from gram_mlx import Learner

from .data import CIFAR, Data, made_up

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

#: Presses Enter, and gives the milliseconds until the frame after the new guesses were drawn.
_ANSWER = """() => new Promise((resolve) => {
    const start = performance.now();
    const drawn = () => requestAnimationFrame(() => resolve(performance.now() - start));
    const cards = document.getElementById("cards"), before = cards.dataset.version;
    const observer = new MutationObserver(() => {
        if (cards.dataset.version !== before) drawn(observer.disconnect());
    });
    observer.observe(cards, { attributeFilter: ["data-version"] });
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", bubbles: true }));
})"""


class Client:
    """One connection that stays open. It costs less than httpx, which would share our cores."""

    def __init__(self, address: str) -> None:
        parts = urlsplit(address)
        self._connection = http.client.HTTPConnection(parts.netloc, timeout=120)
        token = parts.fragment.removeprefix("token=") or os.environ["GRAM_MLX_TOKEN"]
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def __call__(self, route: str, **body: Any) -> Any:
        method, data = ("POST", json.dumps(body).encode()) if body else ("GET", None)
        self._connection.request(method, route, data, self._headers)
        response = self._connection.getresponse()
        answer = json.loads(response.read())
        if response.status != 200:
            raise RuntimeError(f"{route}: {answer}")
        return answer

    def download(self, route: str) -> int:
        """Its number of lines."""
        self._connection.request("GET", route, None, self._headers)
        return sum(1 for _ in self._connection.getresponse())

    def close(self) -> None:
        self._connection.close()


@contextmanager
def serving(*arguments: Any) -> Iterator[tuple[subprocess.Popen[str], str]]:
    """A server on a free port, and its address. It is killed at the end, with no time to save."""
    command = [sys.executable, "-m", "gram_mlx", "serve", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            if not (address := process.stdout and process.stdout.readline().strip()):
                raise RuntimeError("The server did not start.")
            yield process, address
        finally:
            process.kill()


def page_delays(address: str, answers: int) -> list[float]:
    """Seconds from a key to new guesses, at a person's pace: one answer in 0.3 to 2 seconds."""
    from playwright.sync_api import sync_playwright

    pauses, delays = np.random.default_rng(0).uniform(0.3, 2, answers), []
    with sync_playwright() as playwright:
        path = shutil.which("chromium")
        page = playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS).new_page()
        page.goto(address)
        page.wait_for_selector("#progress", state="hidden")
        page.wait_for_selector("#estimate-about:not([hidden])", state="attached")
        for pause in pauses:
            page.wait_for_selector(".card .guess")
            delays.append(page.evaluate(_ANSWER) / 1000)
            time.sleep(pause)
    return delays


def answer_delays(address: str, answers: int) -> list[float]:
    """Seconds for the calls that the page makes for an answer, up to the new guesses."""
    delays = []
    with closing(Client(address)) as call:
        _await_pool(call)
        cards = call("/pool/suggest", n=answers + 20)["examples"]
        for at, card in enumerate(cards[:answers]):
            start = time.perf_counter()
            answer = {"id": card["id"], "key": card["key"], "was": None, "label": card["guess"]}
            call("/answer", answers=[answer])
            call("/cards", ids=[each["id"] for each in cards[at + 1 : at + 21]])
            call("/info")
            delays.append(time.perf_counter() - start)
    return delays


def download_memory(address: str, process: int) -> tuple[int, float]:
    """The lines of the pool's predictions, and the most MB that they add to the server's RSS."""

    def memory() -> float:
        return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(process)])) / 1000

    with closing(Client(address)) as call, ThreadPoolExecutor(1) as thread:
        _await_pool(call)
        before = peak = memory()
        lines = thread.submit(call.download, "/predictions.csv")
        while not lines.done():
            peak = max(peak, memory())
            time.sleep(0.1)
        return lines.result(), peak - before


def _await_pool(call: Client) -> None:
    while call("/info")["pool"]["busy"]:
        time.sleep(0.2)


def throughput(address: str, data: Data, clients: int, seconds: float) -> tuple[float, float]:
    """Single predictions a second, and corrections a second, of which up to five are sent."""
    vectors = data.x_test[:500].astype(float).round(5).tolist()
    with closing(Client(address)) as call:
        held = call("/examples?limit=1000")["examples"]
    end = time.monotonic() + seconds

    def predict() -> int:
        with closing(Client(address)) as call:
            for done in itertools.count(1):
                call("/predict", examples=[vectors[done % len(vectors)]])
                if time.monotonic() > end:
                    break
        return done

    def correct() -> int:
        with closing(Client(address)) as call:
            moved = 0
            while (start := time.monotonic()) < end:
                one, other = random.sample(held, 2)
                moved += call("/correct", ids=[one["id"]], labels=[other["label"]])["moved"]
                time.sleep(max(0, start + 0.2 - time.monotonic()))
        return moved

    with ThreadPoolExecutor(clients + 1) as threads:
        corrections = threads.submit(correct)
        predictions = [threads.submit(predict) for _ in range(clients)]
        return sum(each.result() for each in predictions) / seconds, corrections.result() / seconds


def kills(model: Path, rounds: int) -> tuple[int, int]:
    """Kill a server at random moments. Returns the acknowledged changes, and how many were lost.

    In every other round it is also asked to save all the time, so that kills land in saves.
    """
    chance, numbers = random.Random(0), itertools.count()
    vectors = made_up(4096, 4, seed=0, width=63)[0].tolist()
    expected: dict[str, str | None] = {}
    acknowledged = lost = 0
    in_flight: tuple[str, str | None] | None = None
    for turn in range(rounds + 1):
        with serving(model, "--components", 256) as (process, at), closing(Client(at)) as call:
            held: dict[str, str | None] = {}
            while part := call(f"/examples?limit=1000&after={max(held, default='')}")["examples"]:
                held |= {each["id"]: each["label"] for each in part}
            if in_flight and held.get(in_flight[0]) == in_flight[1]:  # Either outcome is right.
                expected[in_flight[0]] = in_flight[1]
            lost += sum(held.get(name) != expected.get(name) for name in {*held, *expected})
            if turn == rounds:
                break
            expected, killer = held, threading.Timer(chance.uniform(0.05, 0.5), process.kill)
            with suppress(OSError, http.client.HTTPException):
                for step in range(2000):
                    known = [name for name in expected if expected[name]]
                    name, label = chance.choice(known or [""]), chance.choice("abcd")
                    if len(known) < 3 or step % 3 == 0:
                        name = str(number := next(numbers))
                        in_flight, example = (name, label), [*vectors[number % 4096], number / 4096]
                        call("/learn", examples=[example], labels=[label], ids=[name])
                    elif step % 6 == 1:
                        in_flight = name, None
                        call("/forget", ids=[name])
                    else:
                        in_flight = name, label
                        call("/correct", ids=[name], labels=[label])
                    expected[name], acknowledged = in_flight[1], acknowledged + 1
                    if step == 0:
                        killer.start()
                    if turn % 2:
                        model.with_name(f".{model.name}.save-request").touch()
            killer.join()
    return acknowledged, lost


def prepare(data: Data, folder: Path, held: int, pooled: int, size: int) -> tuple[Path, Path]:
    order = np.random.default_rng(0).permutation(len(data.y_train))
    first, rest = order[:held], order[held : held + pooled]
    learner = Learner(n_components=size)
    learner.learn(data.x_train[first], data.y_train[first], ids=[f"held-{at}" for at in first])
    for name in ("m.gram", "m.gram.journal"):  # A killed server has left them.
        (folder / name).unlink(missing_ok=True)
    learner.save(folder / "m.gram")
    np.save(folder / "pool.npy", data.x_train[rest])
    return folder / "m.gram", folder / "pool.npy"


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serving", description=__doc__)
    parser.add_argument("--features", type=Path, default=CIFAR)
    parser.add_argument("--components", type=int, default=10_000, metavar="R")
    parser.add_argument("--examples", type=int, default=2000)
    parser.add_argument("--pool", type=int, default=20_000)
    parser.add_argument("--answers", type=int, default=20, help="0 leaves out the page")
    parser.add_argument("--seconds", type=float, default=4, help="0 leaves out the predictions")
    parser.add_argument("--sizes", type=int, nargs="*", default=[5000, 50_000], metavar="HELD")
    parser.add_argument("--download", type=int, default=200_000, help="its rows; 0 leaves it out")
    parser.add_argument("--kills", type=int, default=50, help="0 leaves them out")
    args = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["GRAM_MLX_CACHE"] = os.path.join(scratch, "cache")
        if args.answers or args.seconds:
            data = Data.read(args.features)
            files = prepare(data, Path(scratch), args.examples, args.pool, args.components)
            with serving(*files) as (_, address):
                if args.answers:
                    delays = 1000 * np.array(page_delays(address, args.answers))
                    print(f"From an answer to new guesses: median {np.median(delays):.0f} ms.")
                    print(f"  Each, in order: {delays.round().astype(int).tolist()}", flush=True)
                for clients in (1, 4) if args.seconds else ():
                    rate, corrections = throughput(address, data, clients, args.seconds)
                    print(
                        f"{clients} at a time: {rate:.0f} predictions a second, "
                        f"beside {corrections:.1f} corrections a second.",
                        flush=True,
                    )
        medians: list[float] = []
        for held in args.sizes:
            data = Data.read(args.features)
            files = prepare(data, Path(scratch), held, 0, args.components)
            np.save(files[1], data.x_test)
            with serving(*files) as (_, address):
                medians.append(1000 * np.median(answer_delays(address, 30)))
            print(
                f"An answer with {held:,} examples held: median {medians[-1]:.0f} ms, "
                f"{medians[-1] / medians[0]:.2f} times that with {args.sizes[0]:,}.",
                flush=True,
            )
        if args.download:
            X, y = made_up(args.download, 10, seed=0, width=64)[:2]
            learner, model = Learner(n_components=1000), Path(scratch, "small.gram")
            learner.learn(X[:: len(X) // 500], y[:: len(X) // 500])
            learner.save(model)
            np.save(pool := Path(scratch, "large.npy"), X)
            with serving(model, pool) as (process, address):
                lines, added = download_memory(address, process.pid)
            print(f"Downloading {lines - 1:,} predictions adds {added:.0f} MB.", flush=True)
        if args.kills:
            acknowledged, lost = kills(Path(scratch, "killed.gram"), args.kills)
            print(f"{args.kills} kills: {lost} of {acknowledged:,} acknowledged changes lost.")


if __name__ == "__main__":
    main()
