"""A folder that goes from a raw input to the answer, with ONNX Runtime and no gram-mlx.

`predict.py` and `predict.mjs` here are not imported, but copied into it.
"""

import hashlib
import json
import os
import shutil
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from gram_mlx._system.atomic import locked
from gram_mlx.encoders._bert import BertSentences
from gram_mlx.encoders._export.graph import WEIGHTS_FILE, Front
from gram_mlx.encoders._images import Dinov2
from gram_mlx.encoders._pictures import FORMATS, SIDE
from gram_mlx.encoders._text import TextEncoder

_MODEL, _SETTINGS = "model.onnx", "settings.json"
#: The files that a user may have worked on. The settings record their hashes.
_SCRIPTS = ("predict.py", "predict.mjs", "requirements.txt", "package.json", ".npmrc")
_PYTHON = {"text": ["tokenizers>=0.22,<1"], "images": ["pillow>=11.1", "pillow-heif>=1.5"]}
_NODE = {"text": {"@huggingface/tokenizers": "^0.2.0"}, "images": {"sharp": ">=0.33"}}


def write(folder: Path, encoder: Any, head: Any, answers: dict[str, Any], int8: bool) -> None:
    """Export `encoder` before the ONNX model `head`. `answers` has its "task" and "classes".

    In an earlier export only our own files are replaced, so installed packages stay.
    """
    _require_replaceable(folder)
    loaded, is_text = encoder._network, isinstance(encoder, TextEncoder)
    networks = [part.model for part in loaded] if is_text else [loaded]
    if not all(isinstance(network, BertSentences | Dinov2) for network in networks):
        raise ValueError(
            f"{encoder._tag.name} runs on PyTorch, and only BERT and DINOv2 can be exported. "
            "`rebuild` with such an encoder, or export the head alone, as OUT.onnx."
        )
    folder = folder.resolve()
    with tempfile.TemporaryDirectory(prefix=f".{folder.name}.", dir=folder.parent) as scratch:
        (draft := Path(scratch, "export")).mkdir()
        with open(draft / WEIGHTS_FILE, "wb") as weights:
            front = Front(head, weights, int8)
            inputs: dict[str, Any]
            if is_text:
                parts = {f"network{at}_tokens": part for at, part in enumerate(loaded, 1)}
                model, inputs = front.text(parts), {"texts": _write_tokenizers(draft, parts)}
            else:
                model, inputs = front.picture(loaded.network), {"side": SIDE, "formats": FORMATS}
        (draft / _MODEL).write_bytes(model)
        _write_scripts(draft, encoder._kind)
        hashes = {name: _hash(draft / name) for name in _SCRIPTS}
        settings = answers | inputs | {"encoder": encoder.tag, "scripts": hashes}
        (draft / _SETTINGS).write_text(json.dumps(settings, indent=2))
        with locked(folder):
            if folder.exists():
                _exchange(folder, draft, Path(scratch))
            else:
                draft.rename(folder)


def _exchange(folder: Path, draft: Path, aside: Path) -> None:
    """Move the old export's files `aside` and the draft's in, or on a failure move them all back.

    The graph leaves first and arrives last, so even a killed export leaves no mixture that runs.
    """
    names = {path.name for path in [*draft.iterdir(), *folder.glob("tokenizer[0-9].json")]}
    order = [_MODEL, *sorted(names - {_MODEL, _SETTINGS}), _SETTINGS]
    moves = [(folder / name, aside / name) for name in order]
    moves += [(draft / name, folder / name) for name in reversed(order)]
    with ExitStack() as undo:
        for source, target in moves:
            undo.callback(_move_if_present, target, source)
            _move_if_present(source, target)
        undo.pop_all()


def _move_if_present(source: Path, target: Path) -> None:
    with suppress(FileNotFoundError):
        os.replace(source, target)


def _require_replaceable(folder: Path) -> None:
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    try:
        hashes = json.loads((folder / _SETTINGS).read_bytes())["scripts"]
        held = [name for name in _SCRIPTS if (folder / name).exists()]
        changed = [name for name in held if _hash(folder / name) != hashes[name]]
    except (OSError, ValueError, KeyError, TypeError):
        raise ValueError(f"{folder} is no exported folder. Use another name.") from None
    if changed:
        raise ValueError(
            f"{folder / changed[0]} was changed after the last export, and would be lost. "
            "Move it away, or use another name."
        )


def _write_tokenizers(folder: Path, parts: dict[str, Any]) -> dict[str, Any]:
    """And return what the scripts need in order to make each input of the graph."""
    inputs = {}
    for at, (name, part) in enumerate(parts.items(), 1):
        tokenizer, file = part.model.tokenizer, f"tokenizer{at}.json"
        tokenizer.save(str(folder / file), pretty=False)
        inputs[name] = {
            "tokenizer": file,
            "prefix": part.prefix,
            "own_prefixes": part.own_prefixes,
            "lowercases": getattr(tokenizer.normalizer, "lowercase", False),
        }
    return inputs


def _write_scripts(folder: Path, kind: str) -> None:
    for name in ("predict.py", "predict.mjs"):
        shutil.copyfile(Path(__file__).with_name(name), folder / name)
    (folder / "requirements.txt").write_text("\n".join(["onnxruntime>=1.20", *_PYTHON[kind], ""]))
    package = {"private": True, "dependencies": {"onnxruntime-node": "^1.20.0", **_NODE[kind]}}
    (folder / "package.json").write_text(json.dumps(package, indent=2) + "\n")
    (folder / ".npmrc").write_text(
        "# On Linux, ONNX Runtime's install script would download CUDA libraries.\n"
        "ignore-scripts=true\n"
    )


def _hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
