# Chats in the format of LLaVA (Liu et al., 2023) or a similar one. Some may have no picture.
name: LLaVA
known_by: [[conversations], [messages]]
skips_text_only: true
