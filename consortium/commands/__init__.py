"""The `consortium` command: the modules of this package, then the server's management commands."""

from importlib.util import find_spec

from consortium.console import commandline
from consortium.spec.errors import Refusal

GROUPS = {
    "For anyone": {
        "demo": "run a whole consortium on this machine",
        "verify": "check a result's bundle, offline",
        "score": "rank the models of a table of scores",
        "calibrate": "estimate scores on an older suite's scale",
        "estimate": "estimate a score from about 100 items",
    },
    "For vendors": {
        "remote": "check, submit and watch a model on a consortium's site",
    },
    "For members": {
        "task": "check a task's data, or import one from lm-evaluation-harness",
    },
    "For operators, to set up and serve": {
        "migrate": "create the database, or bring it up to this release",
        "found": "found a consortium from its charter",
        "load_suite": "release a first suite version",
        "serve": "serve the site and the API",
        "tick": "do the periodic work: leases, votes, publication and mail",
    },
    "For operators, on the queue": {
        "worker": "enrol, list, trust and revoke workers",
        "queue": "pause and resume the queue",
        "runs": "list failed runs, read their logs and queue them again",
    },
    "For operators, on results and boards": {
        "audit_result": "have a result's runs repeated",
        "correct_result": "replace a result by one made anew from its evidence",
        "mark_non_compliant": "take published results off the board",
        "regrade": "grade all stored outputs with this release's grader",
        "worker_output": "list or redo what one worker ran",
        "release_output": "list or redo what one release ran",
        "import_board": "publish a table of scores as a board",
        "remove_board": "remove an imported board",
    },
    "For operators, on accounts": {
        "invite_delegate": "invite a delegate for an organisation that has none left",
        "reset_second_factor": "turn off a second factor that was lost",
        "grant_operator": "let a delegate read /admin/",
    },
    "For operators, on records and keys": {
        "backup": "write the database, files and keys to one archive",
        "restore": "fill an empty consortium from a backup",
        "check_storage": "check every stored file against its digest",
        "check_audit_log": "check the audit log's hash chain",
        "rotate_key": "sign with a new key from now on",
        "move_keys": "move the signing keys to CONSORTIUM_KEYS",
    },
}


def main() -> int:
    return commandline.run_program("consortium", GROUPS, _dispatch)


def _dispatch(name: str, arguments: list[str]) -> int:
    listed = name in commandline.names_in(GROUPS)
    if listed and find_spec(f"{__name__}.{name}"):
        return commandline.run_subcommand("consortium", __name__, name, arguments)
    return commandline.exit_status(f"consortium {name}", lambda: _manage(name, arguments, listed))


def _manage(name: str, arguments: list[str], listed: bool) -> None:
    if not find_spec("django"):
        advice = 'Django is not installed. Install the web extra: pip install ".[web]"'
        raise Refusal(advice) if listed else commandline.UnknownCommand
    from consortium.commands import server

    server.run(name, arguments, for_operators=listed)
