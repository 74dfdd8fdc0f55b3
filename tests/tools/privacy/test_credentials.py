"""Secrets that only their value, or the form of their file, gives away."""

import json
import shlex

import pytest

from rankscope_tools.privacy.credentials import Credentials, command_line

BODY = "plumAAAAB3NzaC1yc2EAAAADAQABAAABgQC7/plum+vbqajDhA0123456789abcd"
KEY = f"-----BEGIN RSA PRIVATE KEY-----\n{BODY}\n{BODY}\n-----END RSA PRIVATE KEY-----\n"


def masked(text, variables=None, command=()):
    credentials = Credentials(variables or {}, command)
    return credentials.mask(text) if credentials.may_be_in(text.encode()) else text


@pytest.mark.parametrize(
    "text",
    [
        KEY,
        KEY[:-40],
        KEY[40:],
        "".join(f"[rank0]: {line}\n" for line in KEY.splitlines()),
        "machine api.wandb.ai\n  login user\n  password plum\n",
        "machine api.wandb.ai login user password plum\n",
        '{"auths": {"nvcr.io": {"auth": "plumcjpwYXNz"}}}',
        "    client-key-data: plumLS1CRUdJTg==\n",
        "+ curl -s -u trainer:plum https://store.example\n",
        "RANKSCOPE_ALIAS_KEY=plum\n",
    ],
)
def test_the_contents_of_key_files_are_masked_and_lines_keep_their_numbers(text):
    assert "plum" not in masked(text)
    assert masked(text).count("\n") == text.count("\n")


@pytest.mark.parametrize("name", ["HF_TOKEN", "DB_PASSWORD", "OPENAI_KEY", "GITHUB_PAT"])
@pytest.mark.parametrize("value", ["plum-4411", 'a "plum" \\ 4411', KEY])
def test_a_known_value_is_masked_with_no_name_beside_it(name, value):
    assert "plum" not in masked(f"logging in with {value}", {name: value})
    assert "plum" not in json.loads(masked(json.dumps({"with": value}), command=["train", f"{name}={value}"]))["with"]


def test_ordinary_values_stay(tmp_path):
    variables = {
        "DB_PASSWORD": "postgres",
        "PIN_SECRET": "12345678",
        "SSH_KEY": str(tmp_path),
        "EOS_TOKEN": "<|eot_id|>",
    }
    command = ["train", "--metric-key", "val/loss", "--use-auth-token", "llama-3-70b", "--max-token", "512"]
    text = " ".join([*variables.values(), *command, "\npassword authentication failed\ncurl -u trainer https://a:443"])
    assert masked(text, variables, command) == text
    assert command_line(command) == shlex.join(command)


def test_a_secret_that_a_shell_must_quote_is_masked_whole():
    line = command_line(["train", "--db-pass", "it's a plum", '--password=a "plum"', "--lr", "3"])
    assert shlex.split(line) == ["train", "--db-pass", "<masked>", "--password=<masked>", "--lr", "3"]
