# A pool of pairs that the KDDAug repository made. Name its pickle in augment.file.
method: official
