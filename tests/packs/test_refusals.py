"""A pack is someone else's input. One that is not sound is refused, and nothing is written."""

import gzip
import io
import json
import subprocess
import tarfile

import pytest
from conftest import Project

from sweep_tool.errors import SweepError
from sweep_tool.packs import archive
from sweep_tool.packs.scrubbing import Scrubber, assigned_in, secrets_among
from sweep_tool.packs.unpacking import unpack


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """The bytes of a real pack."""
    project = Project(tmp_path_factory.mktemp("packs") / "up" / "up" / "project")
    project.toy("grid: {x: [1, 2]}")
    project.write("lib/more.py", "")
    project.launch()
    project.sweep("pack")
    return (project.root / "study.tar.gz").read_bytes()


def rewritten(pack, *, add=None, edit=("", None), **fields):
    """The pack with a member added, or with the JSON changed in each file whose name has some ending."""
    output = io.BytesIO()
    with (
        tarfile.open(fileobj=io.BytesIO(pack)) as old,
        tarfile.open(fileobj=output, mode="w:gz", compresslevel=1) as new,
    ):
        for member in old:
            content = old.extractfile(member).read()
            if member.name.endswith("report.html"):  # which is large
                continue
            if edit[1] and member.name.endswith(edit[0]):
                content = json.dumps(json.loads(content) | edit[1]).encode()
                member.size = len(content)
            new.addfile(member, io.BytesIO(content))
        if add:
            member = tarfile.TarInfo(add)
            for name, value in fields.items():
                setattr(member, name, value)
            new.fileobj.write(member.tobuf(tarfile.GNU_FORMAT))
    return output.getvalue()


def flipped(pack, place):
    return pack[:place] + bytes([pack[place] ^ 1]) + pack[place + 1 :]


FAULTS = {
    "a symbolic link": (lambda p: rewritten(p, add="sweep/project/l", type=tarfile.SYMTYPE, linkname="toy.py"), "link"),
    "a hard link": (lambda p: rewritten(p, add="sweep/project/l", type=tarfile.LNKTYPE, linkname="x"), "is a link"),
    "a pipe": (lambda p: rewritten(p, add="sweep/project/p", type=tarfile.FIFOTYPE), "not a plain file"),
    "a way up": (lambda p: rewritten(p, add="sweep/project/../../../out"), "leads out"),
    "an absolute name": (lambda p: rewritten(p, add="/sweep/project/out"), "leads out"),
    "a git hook": (lambda p: rewritten(p, add="sweep/project/.git/hooks/post-commit"), "hidden"),
    "a name too long": (lambda p: rewritten(p, add="sweep/project/" + "n" * 300), "hidden, too long"),
    "a file in a file": (lambda p: rewritten(p, add="sweep/project/toy.py/inner"), "both a file and a folder"),
    "a file twice": (lambda p: rewritten(p, add="sweep/project/toy.py"), "twice"),
    "a file for the store": (lambda p: rewritten(p, add="sweep/project/runs/store.json"), "would be written to"),
    "a snapshot": (lambda p: rewritten(p, add="sweep/runs/snapshots/a/torch.py"), "no part of a pack"),
    "a huge file": (lambda p: rewritten(p, add="sweep/project/big", size=1 << 40), "past the limits"),
    "a huge header": (lambda p: rewritten(p, add="sweep/x", type=tarfile.XHDTYPE, size=1 << 32), "past the limits"),
    "a later format": (lambda p: rewritten(p, edit=("pack.json", {"format": 2}), add="sweep/new"), "format 2.*upgrade"),
    "a sweep file outside": (lambda p: rewritten(p, edit=("pack.json", {"file": "../s.yaml"})), "lacks its sweep"),
    "a snapshot outside": (lambda p: rewritten(p, edit=("manifest.json", {"snapshot": "../.."})), "leads out"),
    "a wrong type": (lambda p: rewritten(p, edit=("result.json", {"metrics": {"loss": 3}})), "result.json' is damaged"),
    "half a file": (lambda p: p[: len(p) // 2], "is damaged"),
    "a wrong checksum": (lambda p: flipped(p, len(p) - 6), "is damaged"),
    "a wrong bit": (lambda p: flipped(p, len(p) // 2), "is damaged"),
    "an empty file": (lambda p: b"", "is damaged"),
    "a plain tar": (gzip.decompress, "not a .tar.gz file"),
    "an empty archive": (lambda p: gzip.compress(bytes(10240)), "has no pack.json"),
}


@pytest.fixture
def empty(tmp_path):
    (tmp_path / "empty").mkdir()
    return tmp_path / "empty"


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_pack_is_refused_and_leaves_nothing(sound, fault, tmp_path, empty):
    spoil, message = FAULTS[fault]
    path = tmp_path / "study.tar.gz"
    path.write_bytes(spoil(sound))
    with pytest.raises(SweepError, match=f"study.tar.gz: .*{message}"):
        unpack(path, empty)
    assert sorted(tmp_path.rglob("*")) == [empty, path]


def test_a_pack_that_is_too_large_in_all_is_refused(sound, tmp_path, empty, monkeypatch):
    (tmp_path / "study.tar.gz").write_bytes(sound)
    monkeypatch.setattr(archive, "MAX_TOTAL", len(gzip.decompress(sound)) // 2)
    with pytest.raises(SweepError, match="past the limits"):
        unpack(tmp_path / "study.tar.gz", empty)
    assert not list(empty.iterdir())


def test_nothing_is_written_through_a_link_of_the_project(sound, project, tmp_path, empty):
    (tmp_path / "study.tar.gz").write_bytes(sound)
    (project.root / "lib").symlink_to(empty)
    refused = project.run("unpack", tmp_path / "study.tar.gz", "--json", status=2)
    assert "'lib/more.py' would be written to" in json.loads(refused.stdout)["error"]
    assert not list(empty.iterdir()) and not project.store.exists()


def test_a_pack_that_another_tar_has_rewritten_still_opens(sound, tmp_path, empty):
    (tmp_path / "opened").mkdir()
    subprocess.run(["tar", "-xz", "-C", tmp_path / "opened"], input=sound, check=True)
    subprocess.run(["tar", "-czf", tmp_path / "again.tgz", "-C", tmp_path / "opened", "."], check=True)
    assert sum(unpack(tmp_path / "again.tgz", empty).fates.values()) == 2


@pytest.mark.parametrize(
    "text",
    [
        "export WANDB_API_KEY={}\n",
        '{{"hub_token": "{}", "n": 1}}',
        "login(token='{}')",
        "wandb login {}",
        "--api-key {} --lr 1",
        "password: {}",
        "sk-proj-{0}_{0}",
        "git clone https://me:{}@example.com/x",
        "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_a_secret_is_hidden(text):
    scrubbed = Scrubber({"/data": "root"}, []).scrub(text.format("Zx9Kq2Lm8Rt4Vb7N").encode())
    assert b"Zx9K" not in scrubbed and b"__hidden__" in scrubbed


@pytest.mark.parametrize(
    "text",
    [
        '{"loss_per_token": 2.345678901234567, "per_token": 12345678901234e-05, "n_token": 1000000000000}',
        "token = tokenizer2.encode(text)\nlogin(token=args.hf_token_v2)\napi_key=my_wandb_api_key\n",
        '{"eos_token": "end_of_text_50256", "train/data": 1, "task-specific-head-of-the-second-model-v2": "/database"}',
        "task: sk-learn-baseline-with-long-name-v2",
    ],
)
def test_numbers_and_code_stay_as_they_are(text):
    assert Scrubber({"/data": "root"}, []).scrub(text.encode()) == text.encode()


def test_only_a_scripts_real_secrets_are_hidden_everywhere():
    script = """
    TOKEN_DIR=data/fineweb10B_gpt2
    DATA_KEY=data/fineweb10B_gpt2
    NUM_TOKEN=1000000000
    DB_PASSWORD=password
    export S3_SECRET='correct-horse'
    WANDB_KEY=0a1b2c3d4e5f6a7b8c9d  # mine
    """
    assert list(secrets_among(assigned_in(script.encode()))) == ["correct-horse", "0a1b2c3d4e5f6a7b8c9d"]
    assert Scrubber({"/data": "root"}, []).scrub(b"sk-lf-1a2b3c4d-5e6f-4a1b-8c2d-9e0f1a2b3c4d") == b"sk-__hidden__"
