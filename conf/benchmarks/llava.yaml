# Liu et al., 2023, and other chats. Its training mixes hold some without a picture.
name: LLaVA
known_by: [[conversations], [messages]]
skips_text_only: true
