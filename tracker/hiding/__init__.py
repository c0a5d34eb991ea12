"""The hidden copies of `--blur`, in which patches follow their objects through a video."""
