"""The errors after which a process can no longer use its GPU."""

import re
from collections.abc import Sequence

from skipctl.rules.signatures import signature_matches

# CUDA marks these as needing a new process, and ROCm uses the same texts. Running out of memory is
# not among them.
_STICKY_CUDA_ERRORS = (
    "an illegal memory access was encountered",
    "the launch timed out and was terminated",
    "device-side assert triggered",
    "hardware stack error",
    "an illegal instruction was encountered",
    "misaligned address",
    "operation not supported on global/shared address space",
    "invalid program counter",
    "unspecified launch failure",
    "Invalid access of peer GPU memory over nvlink",
    "tensor memory not completely freed",
    "the MPS client has been terminated by the server",
    "an async error has occured in external entity",
)
# The runtime is named on the same line, whichever library reports the error.
_FATAL = re.compile(
    rf"(?i:cuda|hip).{{0,80}}(?:{'|'.join(_STICKY_CUDA_ERRORS)})|(?:UR|ZE)_RESULT_ERROR_DEVICE_LOST"
)


def is_fatal(error: str, configured: Sequence[str] = ()) -> bool:
    """`configured` is `suite.fatal_errors`, written like a rule's `error`."""
    if _FATAL.search(error):
        return True
    return bool(configured) and signature_matches(configured, error)
