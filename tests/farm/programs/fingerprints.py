import dataclasses
import enum

from pypilot._shipping.identity import of_function, of_values
from pypilot._shipping.survey import survey


class Kind(enum.Enum):
    A, B, C, D = "abcd"


@dataclasses.dataclass(frozen=True)
class Word:
    text: str


@dataclasses.dataclass
class Case:
    tags: set = dataclasses.field(default_factory=set)


def task(x):
    return x in {"p", "q", "r", "s"} and Case()


words = {"the", "order", "of", "these", "changes"}
print(of_values({*Kind}, {*map(Word, words)}))
print(of_values(Case(words), Kind.A, dict.fromkeys(words), object()), of_function(task))
print(survey(({*Kind}, {*map(Word, words)}, Case(words), object(), task)).digest)
