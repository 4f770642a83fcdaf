"""Text encoders side by side, as `A+B` names them.

An encoder's vectors share a common part, which for e5 is most of their length. So each is centred
on its mean over fixed sentences and brought to unit length, and then both count alike. Nothing
depends on the user's data, so the order of examples still does not matter, and models merge.
"""

import hashlib
import os
import zipfile
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from gram_mlx._system.atomic import replacing
from gram_mlx._system.errors import EncoderError
from gram_mlx._system.extras import require
from gram_mlx.encoders._repository import FOLDER_REVISION, Repository

#: Saved models depend on these. Other sentences would need another name in the tag.
NEUTRAL_SENTENCES = """\
The meeting starts at ten.
Please send the form by Friday.
Where can I find the address?
It is on the second shelf.
We talked about it yesterday.
The report has four sections and a short list of sources.
How long does it usually take?
She walked to the station and waited for a while.
I would like to know more about this.
There are several ways to do it.
The box contains three smaller boxes.
They moved here some years ago.
This page was last changed in March.
Can you tell me what happens next?
A number of people were present, and some of them took notes.
general information
He opened the window and sat down again.
I ordered one last week and it came on Tuesday.
The results will be published later in the year.
other items
Der Termin ist am Dienstag um neun Uhr.
Können Sie mir sagen, wo das steht?
Der Bericht besteht aus mehreren Teilen.
La réunion aura lieu dans la salle voisine.
Je voudrais savoir comment cela se passe.
El documento tiene cinco páginas.
¿A qué hora abre la oficina?
Il treno parte dal secondo binario.
Ne abbiamo parlato la settimana scorsa.
A lista foi enviada ontem à tarde.
Quanto tempo isso costuma levar?
Het pakket ligt op de tafel bij de deur.
Spotkanie odbędzie się w przyszłym tygodniu.
Письмо было отправлено в понедельник.
Где можно узнать об этом подробнее?
Toplantı yarın sabah yapılacak.
يبدأ الاجتماع في الساعة العاشرة.
أين يمكنني أن أجد هذه المعلومات؟
यह सूची पिछले महीने बनाई गई थी।
会议将在下周举行。
请问这个在哪里可以找到?
这份报告一共有三个部分。
資料は机の上にあります。
それはいつ始まりますか。
회의는 오후 두 시에 시작합니다.
เอกสารนี้มีทั้งหมดห้าหน้า
Tài liệu này gồm có ba phần.
Daftar itu dikirim kemarin sore.
""".splitlines()  # noqa: RUF001


class PairFiles:
    """The `parts` of a pair. Its `name` and `revision` join theirs with "+"."""

    def __init__(self, name: str, revision: str | None, extra: str):
        names = name.split("+")
        revisions = revision.split("+") if revision else [""] * len(names)
        if not all(names) or len(revisions) != len(names):
            raise EncoderError(f"{name} is no pair of encoders. Write A+B, or A@COMMIT+B@COMMIT.")
        parts = zip(names, revisions, strict=True)
        self.parts = [Repository(name, revision or None, extra) for name, revision in parts]
        self.name = "+".join(part.name for part in self.parts)
        self.revision = "+".join(part.revision for part in self.parts)
        if self.name.count("+") >= len(names):
            raise EncoderError(f'A folder of the pair {name} has a "+" in its path. Move it.')


def is_pair(name: str, revision: str | None) -> bool:
    """A folder's own name may hold a "+"."""
    if revision and revision.startswith(FOLDER_REVISION):
        return "+" in revision
    return "+" in name and not os.path.isdir(name)


def joined(parts: list[np.ndarray], centres: list[np.ndarray]) -> np.ndarray:
    """Each part's vectors, to the pair's, which have unit length."""
    centred = [vectors - centre for vectors, centre in zip(parts, centres, strict=True)]
    units = [each / np.linalg.norm(each, axis=1, keepdims=True).clip(1e-12) for each in centred]
    return np.hstack(units) / np.float32(len(units) ** 0.5)


def centre_of(identity: str, encode: Callable[[list[str]], np.ndarray]) -> np.ndarray:
    """An encoder's mean over the neutral sentences. It is kept in the hub's cache."""
    key = hashlib.sha256("\n".join([identity, *NEUTRAL_SENTENCES]).encode()).hexdigest()
    path = None
    with suppress(OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile):
        folder = require("huggingface_hub", "encoders").cached_assets_path("gram-mlx", "centres")
        with np.load(path := folder / f"{key}.npz") as stored:  # An .npz has a checksum.
            return stored["centre"]
    centre = encode(NEUTRAL_SENTENCES).mean(axis=0, dtype=np.float64).astype(np.float32)
    if path:
        with suppress(OSError), replacing(path) as draft:  # A cache may be read-only.
            np.savez(draft, centre=centre)
    return centre
