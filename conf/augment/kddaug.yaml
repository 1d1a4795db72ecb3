# Training questions about other training images, answered by a teacher. Its settings are the
# defaults in vqa_cl/augment/settings.py.
