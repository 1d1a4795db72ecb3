"""Writes images in each feature layout, as the repositories that use it do."""

import pickle
import shutil
from dataclasses import replace

import h5py
import numpy as np
import torch

from vqa_cl.formats.features.regions import format_row


def coco_name(image):
    return f"COCO_train2014_{int(image.key):012}.jpg"


def scores(image):
    """`cls_score` and `attr_score`: ids from 1, with their confidences."""
    labels = image.labels
    return {
        "cls_score": np.stack([labels.objects + 1, labels.object_confidence], axis=1),
        "attr_score": np.stack([labels.attributes + 1, labels.attribute_confidence], axis=1),
    }


def lxmert(folder, images):
    for split, part in (("train", images[:6]), ("val", images[6:])):
        (folder / f"{split}2014_obj36.tsv").write_bytes(b"".join(map(format_row, part)))


def anderson(folder, images):
    for shard in range(3):
        rows = (format_row(replace(image, labels=None)) for image in images[shard::3])
        (folder / f"trainval.tsv.{shard}").write_bytes(b"".join(rows).replace(b"\n", b"\r\n"))


def css(folder, images):
    """Arrays and tensors, in torch's old and new formats."""
    for number, image in enumerate(images):
        stored = {"image_feature": image.features, "spatial_feature": image.boxes, **scores(image)}
        if number % 2:
            stored = {name: torch.tensor(array) for name, array in stored.items()}
        torch.save(stored, folder / f"{image.key}.pth", _use_new_zipfile_serialization=number > 4)


def hdf5(folder, images, stem, index, datasets):
    for split, part in (("train", images[:6]), ("val", images[6:])):
        with h5py.File(folder / f"{split}{stem}.hdf5", "w") as file:
            file.update(datasets(part))
        rows = {int(image.key): np.int64(row) for row, image in enumerate(part)}
        (folder / f"{split}{stem}_{index}.pkl").write_bytes(pickle.dumps(rows, protocol=0))


def stacked(images):
    return {"image_features": [i.features for i in images], "image_bb": [i.boxes for i in images]}


def hengyuan_hu(folder, images):
    hdf5(folder, images, "36", "imgid2idx", stacked)


def scr(folder, images):
    def datasets(part):
        return stacked(part) | {name: [scores(i)[name] for i in part] for name in scores(part[0])}

    hdf5(folder, images, "36", "imgid2img", datasets)


def ban(folder, images):
    def datasets(part):
        ends = np.cumsum([0, *(len(image.boxes) for image in part)])
        joined = {name: np.concatenate(arrays) for name, arrays in stacked(part).items()}
        return joined | {"pos_boxes": np.stack([ends[:-1], ends[1:]], axis=1)}

    hdf5(folder, images, "", "imgid2idx", datasets)


def block(folder, images):
    for image in images:
        stored = {"pooled_feat": torch.tensor(image.features), "rois": torch.tensor(image.boxes)}
        torch.save(stored | {"rois_keys": None}, folder / f"{coco_name(image)}.pth")


def openvqa(folder, images):
    for image in images:
        np.savez_compressed(
            folder / f"{coco_name(image)}.npz", x=image.features.T, bbox=image.boxes
        )


def milvlg(folder, images):
    for image in images:
        np.savez(
            folder / f"{coco_name(image)}.npz", x=image.features, bbox=image.boxes, info={"a": 1}
        )


def chrisc36(folder, images):
    for image in images:
        image.features.tofile(folder / f"{image.key}.bin")


def write(layout, folder, images, zipped=False):
    folder.mkdir()
    layout(folder, images)
    if zipped:
        archive = shutil.make_archive(folder, "zip", folder.parent, folder.name)
        shutil.rmtree(folder)
        folder.mkdir()
        shutil.move(archive, folder)
    return folder


WITH_LABELS = (lxmert, css, scr)
ALL = (*WITH_LABELS, anderson, hengyuan_hu, ban, block, openvqa, milvlg, chrisc36)
