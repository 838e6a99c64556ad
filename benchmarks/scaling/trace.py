"""What a run did: its stages in order, each task's costs, and the values that tasks pass to each other."""

from dataclasses import dataclass, field

DRIVER = -1  # as the holder of a value


@dataclass
class Cost:
    cpu: float = 0  # seconds
    waited: float = 0  # seconds on the clock beyond those, which on an idle machine went to its disk
    file_bytes: int = 0  # read and written


@dataclass
class Task:
    cost: Cost
    argument_bytes: int  # sent by the driver
    reads: list[int]  # the numbers of the shared values that it depends on
    result: int  # the number of its own


@dataclass
class Stage:
    """Its tasks start once the driver has done `before`, and the driver goes on once all have ended."""

    title: str
    before: Cost
    tasks: list[Task]
    returns: bool  # whether the results go to the driver, or stay where they were made


@dataclass
class Trace:
    machines: int  # that the run was planned for
    stages: list[Stage] = field(default_factory=list)
    value_bytes: list[int] = field(default_factory=list)  # by number

    @classmethod
    def from_json(cls, saved):
        stages = [
            Stage(
                title=stage["title"],
                before=Cost(**stage["before"]),
                tasks=[Task(**{**task, "cost": Cost(**task["cost"])}) for task in stage["tasks"]],
                returns=stage["returns"],
            )
            for stage in saved["stages"]
        ]
        return cls(saved["machines"], stages, saved["value_bytes"])
