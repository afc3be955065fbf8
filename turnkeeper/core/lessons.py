"""The Goal's lessons: a short list of what its Turns have learnt about the project, which every prompt carries.

Agents add to it through `learned` in their results, and the owner can edit it. It is kept short, because long notes
cost tokens in every Turn and make agents do worse.
"""

from turnkeeper.core import events as ev
from turnkeeper.core.errors import BadInput
from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import Author, Goal, Lesson
from turnkeeper.core.result import MAX_LESSON_CHARACTERS

MAX_LESSONS = 30


def learn(goal: Goal, text: str, author: Author) -> None:
    """Add a lesson unless the list has it. A full list drops its oldest lesson from an agent, never the owner's."""
    if any(lesson.text.casefold() == text.casefold() for lesson in goal.lessons):
        return
    goal.lessons_learnt += 1
    goal.lessons.append(Lesson(number=goal.lessons_learnt, text=text, author=author))
    if len(goal.lessons) > MAX_LESSONS:
        goal.lessons.remove(next(lesson for lesson in goal.lessons if lesson.author != "owner"))


def apply_edit(goal: Goal, event: ev.LessonEdited) -> None:
    """Apply the owner's change. A lesson that the owner has reworded is theirs from then on."""
    if event.number is None:
        goal.lessons = [lesson for lesson in goal.lessons if lesson.text.casefold() != event.text.casefold()]
        learn(goal, event.text, "owner")
        return
    edited = Lesson(number=event.number, text=event.text, author="owner")
    lessons = (edited if lesson.number == event.number else lesson for lesson in goal.lessons)
    goal.lessons = [lesson for lesson in lessons if lesson.text]


def edit(state: GoalState, number: int | None, text: str | None) -> list[Lesson]:
    """For the owner: add a lesson if there is no `number`, remove one if there is no `text`, and else reword it."""
    goal, words = state.goal, " ".join((text or "").split())
    if number is not None and all(lesson.number != number for lesson in goal.lessons):
        raise BadInput(f"Goal {goal.goal_id} has no lesson {number}. List them with: turnkeeper lesson list")
    if len(words) > MAX_LESSON_CHARACTERS:
        raise BadInput(f"A lesson can have {MAX_LESSON_CHARACTERS} characters, and this one has {len(words):,}.")
    if number is None and sum(lesson.author == "owner" for lesson in goal.lessons) >= MAX_LESSONS:
        raise BadInput(f"Goal {goal.goal_id} already has {MAX_LESSONS} lessons of yours. Remove one first.")
    state.record(ev.LessonEdited(number=number, text=words))
    return goal.lessons
