"""Checks braze's values on a CUDA card: `python -m braze.gpu_check`. It needs PyTorch."""
