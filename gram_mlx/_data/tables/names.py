"""What the names of columns tell."""

import re

from gram_mlx._data.tables.cells import tidy

LABELS = {"label", "labels", "class", "category", "intent", "target"}
TAGS = {"tags", "tag"}
TEXTS = {"text", "sentence", "utterance", "message", "query", "question", "review", "content"}
# Besides those, what heads a list of texts and is hardly ever one of them.
HEADINGS = {"body", "tweet", "description", "texts", "sentences", "messages", "queries"}
ROWS = re.compile(r"|index|unnamed: \d+|index level \d|(.* )?id")


def plain(name: str) -> str:
    """A column's name without the case and spacing that differ between two exports."""
    return " ".join(tidy(name).casefold().replace("_", " ").split())


def names_an_id(name: str) -> bool:
    """Whether the name is like PassengerId, row_no or #. Its values must bear that out."""
    words = plain(re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", " ", name)).split()
    return bool({"id", "idx", "no", "nr", "#", "row", "key", "uuid"} & {*words[-1:]})


def holds_ids(name: str, values: list[str], are_distinct: bool) -> bool:
    """Under a name such as "row_no" all values must differ. Under "customerId" they need not."""
    if not (names_an_id(name) and (are_distinct or re.search(r"[a-z]I[dD]$", name))):
        return False
    return not any("." in value.removesuffix(".0") or " " in value for value in values)


def names_a_text(name: str) -> bool:
    return bool((TEXTS | HEADINGS | {"title", "subject", "comment"}) & {*plain(name).split()[-1:]})


def is_like_a_name(cell: str) -> bool:
    return len(cell.split()) <= 2 and not cell.endswith((".", "?", "!"))
