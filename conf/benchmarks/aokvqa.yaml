# A-OKVQA (Schwenk et al., 2022): questions that need world knowledge, scored on direct answers.
name: A-OKVQA
published: true
several_layouts: true
known_by: [[direct_answers]]
fields: {answer: direct_answers}
metric: aokvqa
unscored: {difficult_direct_answer: ["true", "1"]}
official: true
