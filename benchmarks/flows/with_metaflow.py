"""Five trivial steps in a row. ours.py is the same flow."""

from metaflow import FlowSpec, step


class Five(FlowSpec):
    @step
    def start(self):
        self.numbers = [1, 2, 3]
        self.next(self.double)

    @step
    def double(self):
        self.numbers = [2 * each for each in self.numbers]
        self.next(self.total)

    @step
    def total(self):
        self.number = sum(self.numbers)
        self.next(self.describe)

    @step
    def describe(self):
        self.text = f"The total is {self.number}."
        self.next(self.end)

    @step
    def end(self):
        print(self.text)


if __name__ == "__main__":
    Five()
