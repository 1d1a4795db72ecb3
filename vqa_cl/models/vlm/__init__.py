"""Generative vision-language models from Hugging Face."""
