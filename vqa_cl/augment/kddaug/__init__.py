"""KDDAug (Chen et al., 2022): new image-question pairs, labelled by a teacher."""
