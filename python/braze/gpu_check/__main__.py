import importlib.util
import io
import sys

if __name__ == "__main__":
    if not importlib.util.find_spec("torch"):
        sys.exit("braze.gpu_check needs PyTorch: pip install torch")
    # Flush each line, even into a pipe, so that a run that is cut short shows what it found.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)

    from braze.gpu_check.command import main

    sys.exit(main())
