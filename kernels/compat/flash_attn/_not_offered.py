"""Says why a module of the flash-attn project is missing here."""

import sys
from importlib.abc import MetaPathFinder

# FlashAttention-4 installs itself there, and callers probe for it expecting None, not an error.
_SEPARATE_PROJECT = "flash_attn.cute"


class _Explainer(MetaPathFinder):
    def find_spec(self, fullname: str, *_: object) -> None:
        if fullname.startswith("flash_attn.") and not fullname.startswith(_SEPARATE_PROJECT):
            # Python would swallow a ModuleNotFoundError in `from flash_attn import name`.
            raise ImportError(
                f"{fullname} is not offered by this flash_attn, which is wheelmill's own "
                "implementation of the attention interface. To get the whole flash-attn project, "
                "run `wheelmill install flash-attn`.",
                name=fullname,
            )


def explain_on_import() -> None:
    """The finder goes last, so it is asked only about modules that do not exist."""
    sys.meta_path.append(_Explainer())
