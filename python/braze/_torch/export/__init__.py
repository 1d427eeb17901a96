"""Turns a torch.export program into one model, whose artifact runs without PyTorch."""
