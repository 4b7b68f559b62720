"""A promise that the product has broken."""


class Fault(Exception):
    """While a sequence is shrunk, only a fault of the same `kind` counts as the same."""

    def __init__(self, kind: str, *details: object) -> None:
        super().__init__(f"{kind}: {str(details)[:900]}")
        self.kind = kind


def require(holds: object, kind: str, *details: object) -> None:
    if not holds:
        raise Fault(kind, *details)
