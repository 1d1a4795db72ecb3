# Every sample in every epoch, in random order.
_target_: vqa_cl.curricula.none.Everything
