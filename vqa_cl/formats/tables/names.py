"""The names that each field's column is known by."""

from collections.abc import Iterable

from vqa_cl.formats.benchmarks.declared import Naming, shipped
from vqa_cl.formats.tables.table import KEY, VALUE, squashed

# Each field's known names, in groups. The first group of which a table has a name counts.
KNOWN: dict[str, tuple[str, ...]] = {
    "question_id": ("question_id", "qid,ques_id,qa_id"),
    "image": (
        "image,image_id,img,image_name,img_name,image_path,img_path,image_file,image_filename,"
        "file_name,images,img_id",
    ),
    "question": ("question", "questions,sent,question_text,question_str,query"),
    "answer": ("answer,answers,gt_answer,gt_answers,ground_truth,gt,true_answer,y_true",),
    "prediction": (
        "prediction,predictions,pred,preds,predicted,predicted_answer,pred_answer,model_answer,"
        "model_prediction,generated_answer,direct_answer,filtered_resps,y_hat,y_pred,parsed_pred,"
        "parsed_answer,extracted_answer",
    ),
    "options": ("options,choices",),
    "context": ("context,hint",),
    "system": ("system,system_prompt,system_message",),
    "question_type": ("question_type",),
    "answer_type": ("answer_type",),
    "program": ("program",),
    "split": ("split,set_name,data_split,partition",),
    "majority": ("multiple_choice_answer",),
    "row": ("doc_id",),  # lmms-eval's place of a question in its data set.
    "prompt": ("input,prompt",),
}
# Names that may mean something else. They count only if no name above is there, even nested.
VAGUE: dict[str, tuple[str, ...]] = {
    "question_id": (f"{KEY},id", "index"),
    "image": ("image_0", "image_1"),
    "question": ("text,prompt,user,prefix",),
    "split": (
        "set,subset,fold,mode,phase,stage,usage,dataset_split,split_name,split_type,train_test,"
        "train_test_split,train_or_test",
    ),
    "answer": (
        "label,labels,target,multiple_choice_answer,y,truth,reference,assistant",
        "suffix,completion",
        VALUE,
    ),
    "prediction": (
        f"answer,text,response,model_response,output,model_output,generated_text,assistant,"
        f"completion,{VALUE}",
    ),
}
_MEANINGS = {
    squashed(name): field
    for ranks in (VAGUE, dict(reversed(KNOWN.items())))
    for field, names in ranks.items()
    for name in ",".join(names).split(",")
}


def meanings(names: Iterable[str], naming: Naming) -> set[str]:
    """The fields that these names could stand for."""
    declared = naming.benchmark.fields if naming.benchmark else {}
    given = [(field, name) for field, own in declared.items() for name in own]
    own = {}
    for field, name in [*given, *naming.columns.items()]:
        for column in name.split("+"):
            own[squashed(column)] = own[last_part(column)] = field
    return {own.get(key) or _MEANINGS.get(key, "") for key in map(squashed, names)} - {""}


def names_of(field: str, naming: Naming) -> list[str]:
    """Every name under which some table could have the field."""
    benchmarks = [naming.benchmark] if naming.benchmark else shipped().values()
    names = ",".join([*KNOWN[field], *VAGUE.get(field, ())]).split(",")
    names += [name for benchmark in benchmarks for name in benchmark.fields.get(field, ())]
    if field in naming.columns:
        names.append(naming.columns[field])
    return names


def is_vague(field: str, name: str) -> bool:
    """Whether a column's name could mean the field, but could also mean something else."""
    return last_part(name) in map(squashed, ",".join(VAGUE[field]).split(","))


def last_part(name: str) -> str:
    """The last part of a nested name, in the form in which names are compared."""
    return squashed(name).rpartition(".")[2]
