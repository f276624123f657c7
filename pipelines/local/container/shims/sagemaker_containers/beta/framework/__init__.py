"""`content_types`, `encoders` and `worker` work. AWS's examples also import three names that they never use."""


class _Absent:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> None:
        raise AttributeError(f"The local cloud has no stand-in for {__name__}.{self._name}.{attribute}.")


env, modules, transformer = map(_Absent, ("env", "modules", "transformer"))
