"""The kinds of target that a model can learn."""

from gram_mlx._engine.sums.numbers import Numbers
from gram_mlx._engine.sums.tags import Tags
from gram_mlx._engine.sums.task import Classes, Task

CLASSES: Task = Classes()
TAGS: Task = Tags()
NUMBERS: Task = Numbers()
TASKS = {task.name: task for task in (CLASSES, TAGS, NUMBERS)}
