"""Benchmarks as they ship, and their metrics. The rows are made up, under the real field names."""

from helpers import BLIND
from records import save


def test_a_benchmark_of_the_users_own(cli, tmp_path):
    rows = [{"Bild": n, "Frage": "Wie hoch?", "Wert": "100"} for n in range(4)]
    save(tmp_path / "data/eins.csv", rows)
    save(tmp_path / "data/zwei.csv", [row | {"Bild": 9, "Wert": "103"} for row in rows])
    text = "fields: {image: Bild, question: Frage, answer: Wert}\n"
    text += "splits: {train: eins.csv, test: zwei.csv}\n"
    settings = *BLIND, f"dataset.root={tmp_path / 'data'}", f"benchmark={tmp_path / 'mine.yaml'}"
    for metric, expected in (("relaxed", 100), ("exact", 0)):
        save(tmp_path / "mine.yaml", f"{text}metric: {metric}")
        run = cli("train", *settings)
        assert run.results["metrics"]["test"]["all"] == expected
        assert cli("eval", f"checkpoint={run.out}").results["metrics"] == run.results["metrics"]
