"""All that is kept on disk: the stage cache, checkpoints and run folders."""
