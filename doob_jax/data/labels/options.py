"""What a user says about masks: which object is in front, and what some ids mean."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from doob_jax.data.files import check_version, gather_files, id_of, reading
from doob_jax.data.labels.jobs import scene_of
from doob_jax.data.orders import FORMAT_VERSION, Name
from doob_jax.errors import UserError

ORDER_RULES = ("unknown", "first-in-front", "last-in-front")
# One of the rules, or for each image's id its instances' names from front to back.
Order = str | Mapping[str, Sequence[Any]]


class MaskOptions(NamedTuple):
    """The options of `doob labels masks`. Ids are those of label pictures."""

    order: Order = "unknown"
    void: int | None = None  # an id whose pixels go to the nearest other id
    ignore: Sequence[int] = ()  # ids of regions about which nothing is known
    background: int | None = None  # the id that stands for no object, if it is not 0
    partial: bool = False  # whether only some objects are marked


def read_order(text: str) -> Order:
    """Returns one of `ORDER_RULES`, or the orders in a JSON file or a folder of them."""
    if text in ORDER_RULES:
        return text
    if not Path(text).exists():
        raise UserError(f"--order is {', '.join(ORDER_RULES)} or a JSON file, not {text}")
    orders: dict[str, Sequence[Any]] = {}
    aliases: dict[str, Sequence[Any]] = {}
    for path in gather_files([Path(text)], {".json"}):
        with reading(path):
            found = json.loads(path.read_bytes())
            if "front_to_back" in found:  # from `doob order`, and named for the photo
                check_version(found.get("format_version", 1), FORMAT_VERSION)
                masks, listed = found.get("masks", path.stem), found["front_to_back"]
                aliases |= dict.fromkeys((masks, scene_of(masks)), listed)
                found = {path.stem: listed}
            if not isinstance(found, dict) or not all(isinstance(v, list) for v in found.values()):
                raise UserError('an order file is {"image id": [front, ..., back], ...}')
        orders |= {id_of(name): listed for name, listed in found.items()}
    return aliases | orders


def front_to_back(
    instances: Sequence[Name], order: Order, image_id: str, background: Name | None
) -> list[int]:
    """Returns the positions of the instances whose order is known, less the background."""
    names = [str(each) for each in instances]
    if isinstance(order, str):
        positions = [] if order == "unknown" else list(range(len(names)))
        return positions[::-1] if order == "last-in-front" else positions
    if image_id not in order and len(names) > 1:
        raise UserError(f"the order file has no entry for {image_id}; give [] if it is unknown")
    listed = [str(name) for name in order.get(image_id, ())]
    listed = [name for name in listed if name in names or name != str(background)]
    for name in listed:
        if names.count(name) != 1 or listed.count(name) != 1:
            raise UserError(
                f"the order of {image_id} must name instances once each, and {name} does not; "
                f"the instances are {', '.join(names)}"
            )
    return [names.index(name) for name in listed]
