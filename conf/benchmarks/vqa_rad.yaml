# VQA-RAD (Lau et al., 2018): questions about radiology images. One table holds both splits.
name: VQA-RAD
published: true
several_layouts: true
known_by: [[phrase_type]]
fields: {split: phrase_type}
split_values: {freeform: train, para: train, frame: train, test_freeform: test, test_para: test}
