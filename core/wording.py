"""What messages share."""


def many(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"
