# GQA (Hudson and Manning, 2019): compositional questions about photographs.
name: GQA
published: true
several_layouts: true
known_by: [[isBalanced], [fullAnswer]]
metric: exact
unscored: {isBalanced: ["false", "0"]}
official: true
prompt: "{question}\nAnswer the question using a single word or phrase."
extract: [no_case_or_punctuation]
categories: {structural: types.structural, semantic: types.semantic}
