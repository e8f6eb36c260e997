"""What recblend raises and warns of. Each message names the cause and, where there is one, the fix."""

import importlib
from types import ModuleType


class RecblendError(Exception):
    """A mistake that the user can fix. Every error that recblend raises on purpose is one."""


class DataError(RecblendError):
    """A table cannot be read, or does not hold what the job needs."""


class SettingError(RecblendError):
    """An option, a model's setting or a spec is wrong."""


class ModelFileError(RecblendError):
    """A model file is damaged, foreign or too new."""


class LimitError(RecblendError):
    """A job is past a stated limit, or would not fit in memory."""


class MissingExtraError(RecblendError):
    """A job needs an optional extra that is not installed."""


class ForkError(RecblendError):
    """A call needs threads that this process lost when it was forked."""


class RecblendWarning(UserWarning):
    """Part of the input was left out, or was answered by a fallback."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Imports a module that an optional extra provides, or says how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs the '{extra}' extra ({error.name} is missing). Install it with: "
            f'pip install "recblend[{extra}]"'
        ) from error
