import subprocess
import sys

import pytest

import rankscope
from rankscope_advisor.playbook import playbook
from rankscope_advisor.playbook_files import PlaybookError, load_playbooks
from rankscope_schemas.causes import Cause
from tests.advisor.advising import WHOLE, diagnosis

TICKET = """
[[step]]
id = "ticket"
causes = ["gpu_lost", "application_error"]
effect = "reads"
owner = "SRE"
title = "Open a ticket"
command = "ticket {{cause}}"
success_metric = "It has a number."
validation = "It is in the queue."
"""


def own(folder, text):
    (folder / "site.toml").write_text(text)
    return load_playbooks(folder)


def test_an_operator_changes_drops_and_adds_steps(tmp_path):
    changes = '[[step]]\nid = "drain"\ncommand = "hold {{bad_hosts}}"\n[[step]]\nid = "release"\nenabled = false\n'
    found = diagnosis(Cause.GPU_LOST, WHOLE, scheduler="slurm")

    before = {step.command: step for step in playbook(found)}
    after = {step.command: step for step in playbook(found, own(tmp_path, changes + TICKET))}

    assert after.keys() - before.keys() == {"hold gpu5", "ticket gpu_lost"}
    assert sorted(command.split()[3] for command in before.keys() - after.keys()) == ["State=DRAIN", "State=RESUME"]
    assert after["hold gpu5"].disruptive


@pytest.mark.parametrize("job", [{}, {"scheduler": "kubernetes"}])
@pytest.mark.parametrize("name", ["a  b; $(echo no) `echo no` \\ !", 'it\'s "so"', "it's"])
def test_text_stays_text_through_the_second_shell(job, name, tmp_path):
    steps = own(tmp_path, TICKET.replace('"ticket {{cause}}"', '"printf %s {{file}}"\non = "hosts"'))
    found = playbook(diagnosis(Cause.GPU_LOST, WHOLE, file=name, **job), steps)
    [command] = [step.command for step in found if step.title == "Open a ticket"]
    stand_ins = 'ssh() { shift; sh -c "$*"; }; kubectl() { sh -c "${@: -1}"; }; '

    assert subprocess.check_output(["bash", "-c", stand_ins + command], text=True) == f"./{name}"


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ("title", "titel", "titel"),
        ('"gpu_lost"', '"gpu_gone"', "causes"),
        ('"SRE"', '"Boss"', "owner"),
        ("{{cause}}", "{{rack}}", "command"),
        ("{{cause}}", "'{{file}}'", "command"),
        ('command = "ticket {{cause}}"', "", "command"),
        ('"reads"', '"disrupts"', "guardrail"),
        ('"reads"', '"reads"\nwhen = "not pbs"', "when"),
        ("Open a ticket", " ", "title"),
        ('queue."', 'queue."\n[[step]]\nid = "ticket"', "id"),
    ],
)
def test_a_bad_step_is_named_with_its_file_and_key(old, new, key, tmp_path):
    with pytest.raises(PlaybookError, match=rf"site\.toml: step 'ticket': key '{key}'"):
        own(tmp_path, TICKET.replace(old, new))


@pytest.mark.parametrize("text", ["[[step", "[[steps]]\nid = 'a'", "step = 3", "[[step]]\ntitle = 'a'"])
def test_a_bad_file_is_named(text, tmp_path):
    with pytest.raises(PlaybookError, match=r"site\.toml"):
        own(tmp_path, text)


@pytest.mark.parametrize("name", ["missing", "."])
def test_a_folder_with_no_playbooks_is_an_error(name, tmp_path):
    with pytest.raises(PlaybookError, match="playbooks in"):
        load_playbooks(tmp_path / name)


def test_the_variable_names_the_folder(tmp_path, monkeypatch):
    own(tmp_path, TICKET)
    (log := tmp_path / "job.log").write_text('Traceback (most recent call last):\n  File "a.py", line 1\nKeyError: 7\n')
    monkeypatch.setenv("RANKSCOPE_PLAYBOOKS", str(tmp_path))

    assert "ticket application_error" in [step.command for step in rankscope.diagnose(log).playbook]


@pytest.mark.parametrize("command", [["diagnose", "."], ["serve", "--port=0", "--data=data"]])
def test_a_bad_playbook_stops_the_command_at_once(command, tmp_path):
    (tmp_path / "site.toml").write_text(TICKET.replace("title", "titel"))
    line = [sys.executable, "-m", "rankscope", *command, "--playbooks=."]

    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=60, check=False)

    assert done.returncode == 2
    assert "site.toml: step 'ticket': key 'titel'" in done.stderr
