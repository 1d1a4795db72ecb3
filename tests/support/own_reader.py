"""A reader of the user's. It opens files, so classes in its module would never be cached."""

import numpy as np

from vqa_cl.api import Reader, Record


class Bars(Reader):
    def read(self, root, split):
        for number, line in enumerate((root / f"{split}.txt").read_text().splitlines()):
            image, question, answer = line.split("|")
            yield Record(np.int64(number), image, question, answer)
