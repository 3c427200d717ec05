"""The grammar of messages."""


def counted(number: int, noun: str, plural: str = "") -> str:
    """Such as "1 view" or "3 views"."""
    return f"{number} {noun if number == 1 else plural or noun + 's'}"
