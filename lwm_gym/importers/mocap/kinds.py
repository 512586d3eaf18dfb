"""The kinds of motion file that are read, and the errors for other content."""

MAX_BYTES = {".bvh": 2**29, ".mvnx": 2**32, ".npz": 2**31, ".amc": 2**29}
"""By suffix."""
KINDS = "BVH (.bvh), Xsens MVNX (.mvnx), AMASS (.npz) and ASF/AMC (.amc, beside its .asf)"


def other_kind(cause: str) -> ValueError:
    """The error for a file of a kind that is not read."""
    return ValueError(f"{cause}; the kinds of motion file that are read are {KINDS}")


def bad_line(number: int, line: str, kind: str) -> ValueError:
    """The error for a line that a file of this `kind` cannot have. Binary content is not shown."""
    text = " ".join(line.split())[:60]
    cause = f"line {number} is not {kind} in UTF-8"
    if not text.isprintable() or "\N{REPLACEMENT CHARACTER}" in text:
        return other_kind(cause)
    return other_kind(f"{cause}: {text!r}") if number == 1 else ValueError(f"{cause}: {text!r}; export it again")
