"""Stops a run at a chosen call."""

from contextlib import contextmanager
from itertools import count

import pytest

from vqa_cl.training.optimiser import Optimiser


class Killed(BaseException):
    """Nothing in vqa-cl catches it, so nothing is saved on its way out."""


def kill(*_):
    raise Killed


@contextmanager
def at_call(number, action, owner=Optimiser, method="step"):
    calls, original = count(1), getattr(owner, method)

    def counted(*arguments):
        if next(calls) == number:
            action(arguments[0])
        return original(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, method, counted)
        yield


def killed_at(step, cli, *overrides, out):
    with at_call(step, kill), pytest.raises(Killed):
        cli("train", *overrides, out=out)
