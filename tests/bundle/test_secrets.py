import json
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import pytest
import yaml

from rankscope_bundle.key_files import KeyLines
from rankscope_bundle.secrets import mask

# Each secret is put together here, so that no scanner takes this file for a leak.
BODY = "Zq7" * 12
BEGIN, END = (f"-----{word} PRIVATE KEY-----" for word in ("BEGIN", "END"))
SHAPES = [
    *(prefix + BODY for prefix in ("hf_", "ghp_", "github_pat_", "sk-", "sk-proj-", "xoxb-", "nvapi-", "wandb_v1_")),
    *(prefix + BODY[:35] for prefix in ("glpat-", "dckr_pat_", "AIza", "ya29.", "xapp-1-")),
    "AKIA" + "Z7" * 8,
    f"eyJ{BODY}.eyJ{BODY}.{BODY}",
]
PLACES = [
    "postgresql://trainer:%s@db:5432/runs",
    "redis://:%s@cache",
    r'"https:\/\/trainer:%s@hub\/model"',
    "NCCL INFO NCCL_PLUGIN_TOKEN set by environment to %s",
    "Authorization: Basic %s",
    "{'Authorization': 'Bearer %s'}",
    "sent Bearer %s to the hub",
    "export HF_TOKEN=%s NCCL_DEBUG=INFO",
    "--export=ALL,WANDB_API_KEY=%s,NCCL_DEBUG=INFO",
    "AWS_SECRET_ACCESS_KEY = %s",
    "PGPASSWORD='%s' psql",
    "DB_PASSWORD_PROD=%s",
    "DB_PASS=%s",
    "MYSQL_PWD=%s mysql",
    "Server=db;Uid=me;Pwd=%s;",
    "hf_token: %s for the hub",
    "os.environ['HF_TOKEN'] = '%s'",
    "Namespace(hub_token='%s', eos_token='</s>')",
    "login(token=%s)",
    '{"clientSecret": "%s", "step": 3}',
    '{"applied": "{\\"password\\":\\"%s\\"}"}',
    '{"name": "HF_TOKEN", "value": "%s"}',
    "- name: HF_TOKEN\n  value: %s",
    "      HF_TOKEN:    %s",
    "x-api-key: %s",
    "invalid token: %s",
    "train.py --api-key %s --lr 3e-4",
    "['train.py', '--hf-token', '%s']",
    "  wandb_api_key ............ %s",
    "https://b.example/k?X-Amz-Credential=%s&X-Amz-Signature=%s&X-Amz-Expires=60",
    "https://b.example/k?sv=2024&sig=%s",
    "curl -sS -u me:%s https://hub.example",
    "Command '['curl', '--user', 'me:%s']' returned non-zero exit status 22.",
    "docker login -u me -p %s nvcr.io",
    "['sshpass', '-p', '%s', 'ssh']",
    '{"auths": {"nvcr.io": {"auth": "%s"}}}',
    "> Cookie: session=%s",
    "{'set-cookie': 'id=%s', 'server': 'nginx'}",
    "[(b'Set-Cookie', b'id=%s')]",
    "<server><password>%s</password></server>",
    "<Credentials><SessionToken>%s</SessionToken><SecretAccessKey>%s</SecretAccessKey></Credentials>",
    "| hf_token      | %s   |",
    "[rank0]: │ wandb.api_key │ %s │\n",
    "| lr | 3e-4 |\n| password | %s |\n| steps | 9 |",
    "[12:00|INFO|train] | api_key | '%s' |",
    "<db.password>%s</db.password><wsse:Password>%s</wsse:Password>",
    r"send: b'GET / HTTP/1.1\r\nCookie: empty=; id=%s\r\n'",
    'Cookie: a="%s"; b=%s',
    "{'HTTP_COOKIE': 'id=%s'}",
]
INNOCENT = [
    "tokens per second: 1234",
    "consumed tokens: 131072",
    "eos_token=</s> pad_token='[PAD]' bos_token: <|begin|>",
    "pad_token_id=0 tokenizer=meta/llama3 per_token_loss: 3.1",
    "time_per_token: 12ms, ms/token: 3.1, token=50256",
    "--train-tokens 300000 --tokenizer-type GPT2 --use-auth-token --lr 3",
    "hub_token=None, use_auth_token=True, forward_pass=fused",
    "KeyError: 'x'",
    '{"key": "run_stop", "secret": {"secretName": "foo"}, "automountServiceAccountToken": true}',
    "secretName: foo",
    "SECRET_NAME=foo PASSWORD_FILE=/run/pw GOOGLE_APPLICATION_CREDENTIALS=/etc/sa.json",
    'secret "x" not found',
    "failed to get secret: not found",
    "invalid token: expired",
    "retrieving ncclUniqueId from [0] via c10d key-value store by key '0'",
    "HF_TOKEN:  <set to the key 'token' in secret 'hf'>  Optional: false",
    "HF_TOKEN=$HF_TOKEN API_KEY=${KEY} TOKEN= python train.py",
    "bearer authentication failed",
    "NCCL_IB_PKEY set by environment to 1, https://alice@git.example/x https://a-rather-long-name-of-a-host/@x",
    "docker://ubuntu:24.04@sha256:0a1b http://node07:8080/metrics ssh://git@host/repo",
    "task-0123456789abcdef0123456789 on sk-gpu-cluster-node-0001-abcdef in hf_hub_download",
    '{"prompt": "Enter password: ", "next": "x"}',
    "NCCL_IB_PKEY=0x8001 CACHE_KEY=model-a SSH_KEY=/home/user1/.ssh/id_ed25519 sort_key=a1b2c3d4e5f6a7b8c9d0e1",
    "docker run -p 8000:8000 image; docker login nvcr.io && mkdir -p out; docker login -p $NGC_KEY",
    "curl -sS http://node07:9400/metrics | sort -u; sshpass -f file ssh -p 2222 node07",
    "a lone surrogate \udce9",
    "Error in generate_token: CUDA out of memory. Tried to allocate 2 GiB",
    "ERROR:sample_token:No space left on device",
    "RuntimeError: in post_grad_pass: CUDA error: an illegal memory access was encountered",
    "llm-token:52312:52404 [2] NCCL INFO comm 0x1 rank 6",
    "consumed token: 1,234,567 | sec/token: 0.03s/it | total_token=12.5B n_token=1.2E+9",
    "Token is required (`token=True`), but no token found.",
    "| step | token | loss |",
    "| token | logprob |",
    "| eos_token | </s> |",
    "| hub_token | None |",
    "12:00:01 | ERROR | get_secret | timeout |",
    "llm-token | Killed",
    "<eos_token>end</eos_token> <token>50256</token> <secret_name>hf</secret_name> token>limit</b>",
    "no cookie: retrying with n=3",
    "wrong magic cookie: rank=3; peer=node07",
    "7310|llm-token|OUT_OF_MEMORY|",
    "7310 llm-token | OUT_OF_MEMORY |",
    "PWD=/home/me OLDPWD=/tmp SLURM_PWD=/scratch",
]


@pytest.mark.parametrize("secret", SHAPES, ids=lambda secret: secret[:8])
def test_a_well_known_token_is_masked_anywhere(secret):
    assert mask(f"401 for ({secret}) on rank 3") == "401 for (<masked>) on rank 3"
    assert mask(json.dumps(f"line\n{secret}")) == json.dumps("line\n<masked>")


@pytest.mark.parametrize("place", PLACES)
def test_a_secret_is_masked_by_its_place_and_nothing_else_is(place):
    masked = place.replace("%s", "<masked>")
    assert mask(place.replace("%s", "s3cr3tValue")) == masked
    assert mask(masked) == masked


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("https://me:p@ss:w0rd@host/x", "https://me:<masked>@host/x"),
        (f"git+https://{BODY}@host/x", "git+https://<masked>@host/x"),
        (f"https://{BODY}:x-oauth-basic@host/x", "https://<masked>:<masked>@host/x"),
        (f"RANKSCOPE_NATS_URL=tls://{BODY}@nats:4222", "RANKSCOPE_NATS_URL=tls://<masked>@nats:4222"),
        ("Cookie: theme=dark; id=s3cr3t sent", "Cookie: theme=<masked>; id=<masked> sent"),
        ("<password>s3|cr3t</password>", "<password><masked></password>"),
        ("db_pass: hunter for the user", "db_pass: <masked> for the user"),
        ("HF_TOKEN: Hunter is set", "HF_TOKEN: <masked> is set"),
        ("hf_token: Hunter lr: 3", "hf_token: <masked> lr: 3"),
        ("PASSWORD=a&b,c;d next", "PASSWORD=<masked> next"),
        ('password="two \\" words" next', 'password="<masked>" next'),
        ('{"password": 123456}', '{"password": "<masked>"}'),
        (f"OPENAI_KEY={BODY} x", "OPENAI_KEY=<masked> x"),
        (f"https://hooks.slack.com/services/T0/B0/{BODY}", "https://hooks.slack.com/services/<masked>"),
        (repr(f"{BEGIN}\n{BODY}\nZq7Q==\n{END}"), repr(f"{BEGIN}\n<masked>\n<masked>\n{END}")),
        (f"wandb login --relogin {'0a' * 20}", "wandb login --relogin <masked>"),
    ],
)
def test_the_whole_of_an_awkward_secret_is_masked(text, masked):
    assert mask(text) == masked


@pytest.mark.parametrize("text", INNOCENT)
def test_everyday_words_are_left_alone(text):
    assert mask(text) == text


@pytest.mark.parametrize(
    "name", ["password", "password=", "password: ", "--api-key ", "Bearer ", "s3://me:", "Cookie: a="]
)
def test_json_and_yaml_stay_valid(name):
    for pieces in product(["", "s3cr3tValue", *"@: ,\"'\\\n}#"], repeat=2):
        tail = "".join(pieces)
        document = {"a": [name + tail, "b"], "password": tail, "token": 7, "secret": None}
        for separators in ((",", ":"), (", ", ": ")):
            assert json.loads(mask(json.dumps(document, separators=separators))).keys() == document.keys()
        assert yaml.safe_load(mask(yaml.safe_dump(document))).keys() == document.keys()


@pytest.mark.parametrize(
    "unit",
    [
        "curl -u a",
        "docker login -pp ",
        "A_KEY=a",
        f"{BEGIN}<masked> ",
        "://a:",
        "eyJ",
        "eyJa-",
        "token ",
        "token=",
        "eos_token=",
        'secret=\\"',
        "secret_",
        "sk-",
        "Bearer a",
        "cookie: a=b; ",
        "<password>",
        "| secret | ",
        'Cookie: a="',
        "a",
    ],
)
def test_a_hostile_line_finishes(unit):
    """A quadratic pattern would need hours."""
    assert mask(unit * (500_000 // len(unit)) + " s3://a:b@c eyJ").endswith(" eyJ")


def test_a_key_is_masked_line_by_line_and_what_follows_it_is_not():
    lines = [BEGIN, f"[rank0]: {BODY * 2}", "[rank0]: Zq7Q==", END, BODY * 2, "failed"]
    assert list(map(KeyLines().mask, lines)) == [BEGIN, *["[rank0]: <masked>"] * 2, *lines[3:]]


def test_threads_can_mask_at_once():
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(mask, ["x" * 100_000 + " token=abc"] * 40)) == {"x" * 100_000 + " token=<masked>"}
