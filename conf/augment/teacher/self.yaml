# The model before fine-tuning answers the new pairs itself.
method: self
