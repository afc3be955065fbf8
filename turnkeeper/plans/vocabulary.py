"""The words that plans use for a task's state, its priority and the purpose of a section.

The readers go by a file's structure first. These words settle what structure cannot, such as whether the boxes under
"Phase 1" or "Task 1" are tasks or steps. Where neither settles it, the reader asks the owner.
"""

import re
import unicodedata
from functools import lru_cache
from typing import Literal

State = Literal["open", "done", "deferred", "cancelled"]


def _words(text: str) -> frozenset[str]:
    return frozenset(word.replace("_", " ") for word in text.split())


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


# The word before a heading's number, when that heading is one piece of work, and when it is a group of them.
TASK_WORDS = _words("""
    task subtask iteration story user_story feature issue ticket bug fix item work_item todo pr commit change unit
    slice step задача шаг завдання tarea paso historia tarefa passo tâche étape aufgabe schritt zadanie krok görev
    tugas langkah bước 任务 任務 步骤 步 タスク ステップ 작업 태스크
""")
STEP_WORDS = _words("step шаг paso passo étape schritt krok langkah bước 步骤 步 ステップ")
GROUP_WORDS = _words("""
    phase stage milestone sprint week weeks day days month tier priority epic wave part batch chunk track workstream
    stream section module group round release version level block session фаза этап спринт неделя день fase etapa
    hito semana día dia meilenstein woche semaine jalon etap faza faz aşama tahap minggu giai_đoạn 阶段 階段 周 天
    里程碑 フェーズ 단계 주차
""")
# The words for a group that may as well number the chapters of a document.
CHAPTER_WORDS = _words("part section")

_STATES: dict[State, frozenset[str]] = {
    "done": _words("""
        done complete completed closed finished passing passed passes pass implemented verified resolved fixed shipped
        merged released delivered true yes готово выполнено завершено hecho completado completada concluído concluída
        terminé erledigt fertig selesai 完成 已完成 完了 완료
    """),
    "open": _words("""
        open pending todo to_do not_started unstarted not_done not_implemented incomplete new planned ready backlog
        next queued active doing started wip in_progress inprogress in_development partial review in_review
        needs_review testing blocked failing failed fail false no spec_ready approved
        available unclaimed claimed assigned proposed waiting pendiente pendente
        未开始 待办 进行中
    """),
    "deferred": _words("deferred postponed later someday future optional on_hold paused parked icebox draft"),
    "cancelled": _words("""
        cancelled canceled skipped skip dropped rejected removed obsolete deprecated superseded duplicate abandoned
        archived wontfix won_t_do wont_do won_t_fix not_planned out_of_scope
    """),
}
_STATE_OF = {word: state for state, words in _STATES.items() for word in words}
_WORD = re.compile(r"[^\W_]+")
DONE_SIGNS = "✅✔✓☑"

PRIORITIES = {"critical": 0, "high": 1, "medium": 2, "low": 3}
_MORE_PRIORITIES = {"urgent": 0, "highest": 0, "must": 1, "normal": 2, "should": 2, "could": 3, "lowest": 4}

_PUT_OFF = (
    r"optional|deferred|postponed|future|nice[ -]to[ -]haves?|stretch|someday|later|post[ -](?:mvp|launch|v\d)"
    r"|out[ -]of[ -]scope|not planned|on hold|cancell?ed|skipped|won.?t (?:do|fix|have)|non[ -]goals"
    r"|icebox|parking lot|opcional|optionnel|опционально|可选|任意"
)
_THINGS = (
    r"work|enhancements?|ideas?|improvements?|features?|tasks?|items?|goals?|considerations?|extensions?|phases?"
    r"|roadmap|plans?|scope|backlog|extras|additions|iterations?|versions?|releases?|and|for now"
)
_PUT_OFF_HEADING = _pattern(rf"(?:backlog )?(?:{_PUT_OFF})(?: (?:{_PUT_OFF}|{_THINGS}))*")
_PUT_OFF_NOTE = _pattern(
    rf"[(\[][*_]*(?:{_PUT_OFF})(?: (?:{_THINGS}))?[*_]*(?:[)\]]|[,;:/]| [-—–] | to | until | for )"  # noqa: RUF001
    rf"|^\W*(?:{_PUT_OFF})[*_]*:|[-—–] [*_]*(?:{_PUT_OFF})[*_.]*$|[-—–,] (?:{_PUT_OFF})\)"  # noqa: RUF001
)
_PLACEHOLDER = _pattern(
    r"|n a|tb[ad]|todo|empty|placeholder|(?:none|nothing)(?: (?:yet|currently|at the moment|for now|so far|pending))?"
    r"|no (?:\w+ ){0,2}(?:tasks?|items?|issues?|bugs?|blockers?)(?: \w+)?|add (?:\w+ ){0,2}(?:tasks?|items?) here"
)

# Titles of sections whose boxes judge the work, and are not work themselves.
CRITERIA = _pattern(
    r"\bcriteri|\bdefinition of done|^(?:done when|dod|acceptance|success metrics|quality gates?|open questions)\b"
    r"|^(?:(?:manual|automated|final|phase \w+) )?(?:verif(?:y|ication)|validation|checkpoint)"
    r"(?: (?:steps|checklist|plan|\d.*))?$|^checkpoint "
    r"|критери|crit[éè]r|kriteri|验收|成功标准|完了条件|완료 (?:조건|기준)"
)
LIST_OF_CHECKS = _pattern(r"checklist|чек.?лист|检查|체크리스트")
# Titles of sections that hold tasks in a plain list, but only a closing checklist beside a numbered plan.
CHECKLIST = _pattern(
    rf"{LIST_OF_CHECKS.pattern}|\b(?:test(?:s|ing)|verification|validation|deliverables?|prerequisites|metrics"
    r"|goals|requirements|next steps|review|overview|context|questions|risks?|success|sign off|approvals?)\b"
)
# Names of files and sections in which a list item is a task, though it has no box.
TODO_LIST = _pattern(r"(?:to ?dos?|tasks?)(?: list)?|implementation (?:steps|tasks|phases|milestones)")
# Titles of sections that list the work.
WORK = _pattern(
    r"\b(?:tasks?|subtasks|to ?dos?|(?:work|action) items|backlog|remaining|implementation (?:steps|plan|checklist))\b"
    r"|^(?:steps|plan|implementation|(?:proposed )?changes)$|задачи|tareas|tarefas|tâches|aufgaben|任务|タスク|작업"
)
# What follows "Phase 2" in the title of a section that is about that phase.
ABOUT = _pattern(
    r"(?:\w+ )?(?:criteria|notes|summary|prerequisites|results|status|overview|dependencies|deliverables|metrics)\b"
)
# Titles of sections that rank the work in them, and are none themselves.
TIER = _pattern(r"(?:(?:must|should|could) haves?|critical|high|medium|low|important)(?: priority)?(?: mvp)?")
# Titles of sections that say in which order to do the work.
ORDER = _pattern(r"\bd[ée]pend[ae]n|(?:execution|implementation|build) order|зависимост|相依|依[赖賴存]|의존")
# Titles of sections that say how a thing is built, or why.
DESIGN = _pattern(r"architect|arquitect|архитектур|架构|아키텍처|\bdecisions?\b|\bflows?\b")
# Titles of the chapters of a design document.
CHAPTER = _pattern(
    r"^(?:\w+ )?(?:overview|introduction|summary|background|goals?|objectives?|purpose|vision|scope|architecture|stack"
    r"|risks?|context|references|appendix|timeline|assumptions|principles|problem statement|mission|rules|stages"
    r"|phases|milestones|roadmap|definition of done)\b|概述|概要|개요|обзор"
)


def plain(text: str) -> str:
    """Reduce text to its words, in lower case and with single spaces."""
    return " ".join(_WORD.findall(unicodedata.normalize("NFKC", text).lower()))


def without_code(text: str) -> str:
    """Blank out the code spans, whose words say nothing about the task that they are in."""
    return re.sub(r"`[^`]*`", "code", text) if "`" in text else text


@lru_cache(maxsize=1000)
def state_of(status: str) -> State | None:
    """Return what a status such as "In Progress" or "✅ Done (May)" means, or None if it is unknown."""
    words = plain(status)
    if not words:
        return "done" if any(sign in status for sign in DONE_SIGNS) else "open"
    return _STATE_OF.get(words) or _STATE_OF.get(plain(re.split(r"[(,;:.|—–]| - | \d", status.strip())[0]))  # noqa: RUF001


def priority_of(text: str) -> int | None:
    """Return the number for a priority such as "2", "P1" or "High", or None if it is unknown."""
    if found := re.fullmatch(r"p?(-?\d{1,6})(?:\W.*)?", text.strip().lower()):
        return int(found[1])
    return (PRIORITIES | _MORE_PRIORITIES).get(plain(text).partition(" ")[0])


def is_put_off(text: str) -> bool:
    """Whether a task's text has a note such as "(optional)", or "Deferred:" at its start."""
    return bool(_PUT_OFF_NOTE.search(without_code(text)))


def is_put_off_heading(title: str) -> bool:
    """Whether a section is for work that is not to be done now, such as "Future Enhancements"."""
    name = re.split(r"\(| [-—–] ", without_code(title))[0]  # noqa: RUF001
    return bool(_PUT_OFF_HEADING.fullmatch(plain(name))) or is_put_off(title)


def is_placeholder(text: str) -> bool:
    """Whether a box's text, such as "None", only says that there is no task."""
    return len(text) < 60 and bool(_PLACEHOLDER.fullmatch(plain(text)))
