"""The council's roles, in the order in which they speak."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class CouncilRole:
    role: str
    question: str
    answers_with: str


ROLES = (
    CouncilRole("Product Manager", "What did it cost?", "The GPU-hours lost, and so the priority."),
    CouncilRole("Developer", "What must change in the job?", "The code or the setting to change."),
    CouncilRole("QA Engineer", "How is it caught next time?", "The check that would catch it."),
    CouncilRole("Designer", "Why was it hard to see?", "What was missing or unreadable in the job's own output."),
    CouncilRole(
        "Performance Engineer", "What is worth trying?", "The next experiment, and the most that it could gain."
    ),
    CouncilRole("SRE", "How does the cluster recover?", "The alert, the drain and the recovery."),
)
