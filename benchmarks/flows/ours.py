"""Five trivial steps in a row. with_metaflow.py is the same flow."""

from pipelines import GraphPipeline, step


@step
def start() -> list[int]:
    return [1, 2, 3]


@step
def double(numbers: list[int]) -> list[int]:
    return [2 * each for each in numbers]


@step
def total(numbers: list[int]) -> int:
    return sum(numbers)


@step
def describe(number: int) -> str:
    return f"The total is {number}."


@step
def end(text: str) -> None:
    print(text)


pipeline = GraphPipeline(end(describe(total(double(start())))), pipeline_name="five")
