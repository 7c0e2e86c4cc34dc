"""The published tables of scores, and small ones written out in a test."""

from consortium.stats.table_files import open_scores
from consortium.stats.tables import read_scores
from consortium.taskdata.readers.sheets import read_sheet
from tests.support.environment import real_data

GPT2 = "openai-community/gpt2"
FOUNDING_TASKS = (
    "medmcqa",
    "nq_open",
    "winogrande",
    "hellaswag",
    "social_iqa",
    "piqa",
    "commonsense_qa",
    "gsm8k",
    "arc_challenge",
)


def published_table(name, tasks=None):
    return read_scores(open_scores(real_data("scores", f"{name}.csv")), tasks)


def sheet_of(text):
    return read_sheet(text.encode(), "scores.csv")
