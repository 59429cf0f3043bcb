"""Makes files read-only, even for root."""

import os
from contextlib import contextmanager

from support.queries import skip_unavailable

NOBODY_UID = 65534


def require_posix():
    if os.name != "posix":
        skip_unavailable("file size limits and user IDs need POSIX")


@contextmanager
def make_read_only(*paths):
    """Permissions do not bind root, so root switches to an unprivileged user inside the block."""
    require_posix()
    modes = {path: path.stat().st_mode for path in paths}
    user = os.geteuid()
    for path in paths:
        path.chmod(0o555)
    os.seteuid(user or NOBODY_UID)
    try:
        yield
    finally:
        os.seteuid(user)
        for path, mode in modes.items():
            path.chmod(mode)
