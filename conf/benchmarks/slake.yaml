# SLAKE (Liu et al., 2021): questions about medical images, in English and Chinese.
name: SLAKE
published: true
several_layouts: true
known_by: [[q_lang]]
fields: {image: [img_name, image_name]}
prompt: "{question}\nAnswer the question using a single word or phrase."
categories: {language: q_lang}
