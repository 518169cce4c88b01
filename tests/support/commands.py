"""Running `sectorcast` in this process."""

from typer.testing import CliRunner

from sectorcast.cli.main import app


def run_command(command_line: str) -> str:
    result = CliRunner().invoke(app, command_line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout
