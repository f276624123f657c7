"""Has `content_types`, `encoders`, `errors` and `worker`, and three names that AWS's examples import unused."""


class _Absent:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> None:
        raise AttributeError(f"The local cloud has no stand-in for {__name__}.{self._name}.{attribute}.")


env, modules, transformer = map(_Absent, ("env", "modules", "transformer"))
