"""The keys under `model` are made from the networks' own settings."""

from dataclasses import dataclass, field

import pytest

from vqa_cl.models.registry import section_for
from vqa_cl.models.updn import UpDn


def test_a_new_network_brings_its_keys_lists_too():
    class Wide:
        @dataclass
        class Settings:
            hidden: int = 1024
            widths: list[int] = field(default_factory=lambda: [8, 4])

    section = section_for("Section", [Wide, UpDn])()
    assert (section.widths, section.hidden, section.word_dim) == ([8, 4], 1024, 300)


def test_a_new_network_cannot_change_the_default_of_another():
    class Narrow:
        @dataclass
        class Settings:
            hidden: int = 64

    with pytest.raises(TypeError, match=r"model\.hidden.* 64 and 1024"):
        section_for("Section", [Narrow, UpDn])
