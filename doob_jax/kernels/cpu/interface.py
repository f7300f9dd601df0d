"""XLA's foreign function interface, as the header that comes with jaxlib declares it.

`ffi` reads its structs as 64-bit words, by the indices here.
"""

import re
from pathlib import Path

import jaxlib

FRAME_EXTENSION, FRAME_API, FRAME_CONTEXT, FRAME_FUTURE = 1, 2, 3, 21
FRAME_INPUTS, FRAME_OUTPUTS = 5, 10  # two lists
LIST_SIZE, LIST_ITEMS = 2, 4
BUFFER_DATA, BUFFER_RANK, BUFFER_SHAPE = 3, 4, 5
EXTENSION_TYPE, EXTENSION_METADATA, METADATA_TYPE, METADATA_VERSION = 1, 3, 1, 3
API_VERSION, API_ERROR_CREATE, API_ERROR_DESTROY = 4, 6, 8
API_SCHEDULE, API_FUTURE_CREATE, API_FUTURE_SET = 17, 19, 20

# The fields that those indices assume, after each struct's size and extension. `_` is any field.
_LAYOUTS = {
    "Api": "api_version internal_api Error_Create _ Error_Destroy _ _ _ _ _ _ _ _ "
    "ThreadPool_Schedule _ Future_Create Future_SetAvailable",
    "Api_Version": "major_version minor_version",
    "Args": "size types args",
    "Rets": "size types rets",
    "Attrs": "size types names attrs",
    "CallFrame": "api ctx stage args rets attrs future",
    "Buffer": "dtype data rank dims",
    "Error_Create_Args": "message errc",
    "Error_Destroy_Args": "error",
    "Future_Create_Args": "future",
    "Future_SetAvailable_Args": "future",
    "ThreadPool_Schedule_Args": "ctx task data",
}
_NESTED = {"Api_Version", "Args", "Rets", "Attrs"}  # these lie inside others, so must not grow


def read_header() -> str:
    """Returns the installed jaxlib's declarations."""
    return (Path(jaxlib.__file__).parent / "include/xla/ffi/api/c_api.h").read_text("utf-8")


def known_version(header: str) -> int:
    """Returns the interface's version as one word, and raises unless its structs are as assumed."""
    major, minor = map(int, re.findall(r"#define XLA_FFI_API_M(?:AJ|IN)OR (\d+)", header))
    bodies = dict(re.findall(r"struct XLA_FFI_(\w+) \{(.*?)\}", re.sub("//.*", "", header), re.S))
    for name, layout in _LAYOUTS.items():
        fields = re.findall(r"(?:XLA_FFI_)?(\w+)\)?;", bodies.get(name, ""))[2:]
        pattern = re.sub(r"\b_\b", r"\\w+", layout) + ("" if name in _NESTED else "( .*)?")
        if major != 0 or not re.fullmatch(pattern, " ".join(fields)):
            raise NotImplementedError(f"XLA's interface {major}.{minor} is unknown, in {name}")
    return major | minor << 32
