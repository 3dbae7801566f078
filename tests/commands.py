"""The command, run in the test's own process."""

import shlex

from typer.testing import CliRunner

from trigforge.cli import app


def run(arguments, status=0):
    done = CliRunner().invoke(app, shlex.split(arguments), catch_exceptions=False, env={"COLUMNS": "200"})
    assert done.exit_code == status, done.output
    return done.output
