"""The keys under `model` are made from the networks' own settings."""

from dataclasses import dataclass, field, fields

import pytest

from vqa_cl.models.registry import NETWORKS
from vqa_cl.models.settings import NETWORK_KEYS, UpDnSettings, section_for


def test_every_setting_of_a_network_can_be_typed():
    assert {key.name for kind in NETWORKS.values() for key in fields(kind.Settings)} == NETWORK_KEYS


def test_a_new_network_brings_its_keys_lists_too():
    @dataclass
    class Wide:
        hidden: int = 1024
        widths: list[int] = field(default_factory=lambda: [8, 4])

    section = section_for("Section", [Wide, UpDnSettings])()
    assert (section.widths, section.hidden, section.word_dim) == ([8, 4], 1024, 300)


def test_a_new_network_cannot_change_the_default_of_another():
    @dataclass
    class Narrow:
        hidden: int = 64

    with pytest.raises(TypeError, match=r"model\.hidden.* 64 and 1024"):
        section_for("Section", [Narrow, UpDnSettings])
