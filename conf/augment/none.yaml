# No fine-tuning: the run ends after its first stage.
method: none
