"""The records of labelling tools, which put a label where no name of a column would find it."""

from typing import Any


def plain_record(record: dict[str, Any]) -> dict[str, Any]:
    if isinstance(record.get("data"), dict) and isinstance(record.get("annotations"), list):
        return {"id": record.get("id"), **record["data"], "label": _label_studio(record)}
    if "_input_hash" in record and "answer" in record:
        # Prodigy: a label that was rejected is not the example's.
        label = record.get("accept", record.get("label")) if record["answer"] == "accept" else None
        return {"text": record.get("text"), "label": label}
    return record


def _label_studio(task: dict[str, Any]) -> list[str] | None:
    """The choices of the latest annotation that was not cancelled."""
    try:
        kept = [done for done in task["annotations"] if not done.get("was_cancelled")]
        results = kept[-1]["result"] if kept else []
        return [name for result in results for name in result["value"].get("choices", ())] or None
    except (AttributeError, KeyError, TypeError):
        raise ValueError("annotations that are not as Label Studio writes them") from None
