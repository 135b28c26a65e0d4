"""The core's mutable state."""

from .viper_compat import TYPE_CHECKING

if TYPE_CHECKING:
    from typing import Any


class State:
    """A namespace of arrays, all allocated before the first sample by each stage's `init_state`.

    Viper accepts only its own type names, so kernels import this class under the name `object`.
    """

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...  # noqa: ANN401
        def __setattr__(self, name: str, value: object) -> None: ...
