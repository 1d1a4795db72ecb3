# Hudson and Manning, 2019.
name: GQA
known_by: [[isBalanced], [fullAnswer]]
metric: exact
unscored: {isBalanced: ["false", "0"]}
official: true
