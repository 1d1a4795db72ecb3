# AnswerH: first tell groups of answers apart, and then the answers within them.
_target_: vqa_cl.curricula.answerh.AnswerHierarchy
tree: null  # A file like conf/answer_trees/clevr.yaml. By default that one, or the answer types.
threshold: 0.05  # A round ends when training accuracy changes by more than this share,
patience: 3  # or after this many epochs.
leaves_by: 0.5  # The share of the epochs by which every node is open, whatever the accuracy.
