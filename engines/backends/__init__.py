"""Runs the networks on a CPU, or on a GPU by TensorRT or PyTorch."""
