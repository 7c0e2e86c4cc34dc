import json
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand

from consortium.boards import importing
from consortium.stats.table_options import add_table_options, names, opened, print_notes
from consortium.stats.tables import read_errors, read_scores


class Command(BaseCommand):
    help = 'Publish a table of scores as a board of its own, marked "imported, not run here".'

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_table_options(parser)
        parser.add_argument("--name", required=True, help="names the board in its address")
        parser.add_argument(
            "--source", required=True, help="whose scores these are, and where from"
        )
        parser.add_argument("--title", help="default: the name")
        parser.add_argument("--tasks", type=names, metavar="A,B", help="default: every column")
        for flag, holds in (
            ("--errors", "the scores' standard errors, in the same layout and unit"),
            ("--direct", "the scores before training, in the same layout"),
            ("--facts", "a row per model, with the columns 'parameters' and 'licence'"),
        ):
            parser.add_argument(flag, type=Path, metavar="TABLE", help=holds)
        parser.add_argument("--replace", action="store_true", help="overwrite a board of that name")

    def handle(self, *args: Any, **options: Any) -> None:
        sheet, skip = opened(options["table"]), options["skip_incomplete"]
        scores = read_scores(sheet, options["tasks"], options["unit"], skip_incomplete=skip)
        errors, direct, facts = (
            options[name] and opened(options[name]) for name in ("errors", "direct", "facts")
        )
        table = importing.Table(
            scores,
            options["reference"],
            options["floor"],
            errors=read_errors(errors, scores) if errors else scores.errors,
            direct=importing.read_direct(direct, scores, options["unit"]) if direct else {},
            facts=importing.read_facts(facts, scores) if facts else {},
        )
        name, source = options["name"], options["source"]
        title = options["title"] or name
        board = importing.import_board(name, title, source, table, replace=options["replace"])

        print_notes(scores)
        url = f"{settings.SITE_URL}/suites/{board.slug}/board/"
        models, tasks = len(scores.scores), len(scores.tasks)
        if options["json"]:
            imported = {"slug": board.slug, "url": url, "models": models, "tasks": scores.tasks}
            self.stdout.write(json.dumps(imported))
        else:
            self.stdout.write(f"Imported {models} models on {tasks} tasks: {url}")
            self.stdout.write(f"Tasks: {', '.join(scores.tasks)}.")
