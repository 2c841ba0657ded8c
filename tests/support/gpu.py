"""A stand-in for torch whose device can be lost, for the process or, by a file, for good."""

GPU = """
    import os, sys, types
    lost = []

    def synchronize():
        if lost or os.path.exists("wedged"):
            raise RuntimeError("CUDA error: device-side assert triggered")

    cuda = types.SimpleNamespace(is_initialized=lambda: True, synchronize=synchronize)
    sys.modules["torch"] = types.SimpleNamespace(cuda=cuda)

    def log(name):
        with open("ran.log", "a") as file:
            file.write(name + " ")
"""
