"""Bring the contents of a progress.json or result.json to the current format."""

from typing import Any

from tf1_mnist import posts


def migrate_record(record: dict[str, Any]) -> dict[str, Any]:
    """A field that is added with a default needs nothing here."""
    if record["format"] >= 4 or "experiment" not in record:
        return record
    settings, step = record["settings"], record.get("step", 0)
    if record["format"] < 2:
        record["script"] = f"{record['experiment']}_mnist.py"
        record["images_seen"] = step * settings[posts.BATCH_SIZE_SETTING]
    if record["format"] < 3:
        record["test_count"] = record["dataset"]["test"]
        record["read_settings"] = list(settings)

    record["is_stratified"] = False
    is_resumable, variant = record.get("resumable", True), record["variant"]
    if not record.get("edit"):
        record["experiment"] = posts.FORMER_VARIANTS.get(
            (record["experiment"], variant), record["experiment"]
        )
        record["script"] = f"{record['experiment']}_mnist.py"
        is_resumable &= not (settings.get(posts.ROUNDS_SETTING) and step > settings["steps"])
    elif variant != "default":  # in an upgraded copy of a script, the variant is a setting
        settings["variant"] = record.get("changed_settings", {})["variant"] = variant
    if record.get("checkpoint") and is_resumable:
        break_steps = record.get("break_steps", [])
        loop = {name: record[name] for name in ("checkpoint", "step", "images_seen")}
        first_step = max((break_step for break_step in break_steps if break_step < step), default=0)
        record["loops"] = [dict(loop, first_step=first_step, length=None, is_finished=step in break_steps)]
    return record
