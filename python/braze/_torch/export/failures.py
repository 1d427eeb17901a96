"""PyTorch's exceptions, in few enough words for a refusal."""


def cause_of(error: BaseException) -> str:
    """The first line of the exception that started `error`."""
    while error.__cause__ is not None:
        error = error.__cause__
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"
