"""Which files of a folder go to the head, and which stay at home."""

import base64
import json
import os
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization as forms
from cryptography.hazmat.primitives.asymmetric import ec

from daskup.client.code_folder import read_folder
from daskup.client.job_bundle import JobBundle
from daskup.errors import UsageError
from daskup.node.files.entries import FILE, FOLDER, LINK
from tests.testbeds.files import sparse, texts, write

_KEY = ec.generate_private_key(ec.SECP256R1())
PEM = _KEY.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption())
OUTPUTS = json.dumps({"connection": {"credentials": {"authority": "", "key": PEM.decode()}}})


def sent(folder, fetch=(), script="job.py", kind=FILE):
    names = {entry.name for entry in read_folder(folder, script, fetch).entries if entry.kind == kind}
    return names - {"job.py", ".gitignore", ".daskupignore"}


def test_tools_folders_and_what_daskupignore_names_are_left_out(here):
    left_out = ["sub/b.tmp", "env/pyvenv.cfg", "__pycache__/a.pyc", ".mypy_cache/a", "data/x", "a.csv"]
    kept = ["job.csv", "keep.csv", "sub/it's é.py", "x.tmp", ".data_cache/input"]
    write(here / "code", dict.fromkeys(left_out + kept, ""))
    write(here, {".git/config": "", ".daskupignore": "*.csv", "code/.daskupignore": "data/\n!keep.csv"})
    write(here, {"code/sub/.daskupignore": "*.tmp"})
    os.mkfifo("code/pipe")
    assert sent(here / "code", script="job.csv") == {*kept, "sub/.daskupignore"}
    assert sent(here / "code", script="job.csv", kind=FOLDER) == {"data", "sub", ".data_cache"}
    assert ".git/config" not in sent(here)
    assert read_folder(here, "job.py").held_back == {}


def test_data_that_only_git_ignores_goes_along_but_for_fetch_paths(here):
    write(here, dict.fromkeys(["data/a.csv", "out/old.csv", "out/.gitkeep", "x.log", "y.bin"], ""))
    write(here, {".gitignore": "data/\nout/\n*.log\n*.bin\n!"})
    assert sent(here, ["./out/", "*.bin"]) == {"data/a.csv", "x.log", "out/.gitkeep"}
    assert read_folder(here, "job.py", ["out", "*.bin"]).held_back == {"out": "results", "y.bin": "results"}
    assert "data/a.csv" in sent(here, ["."])


@pytest.mark.parametrize("name", ["data", "a [b]*", "#1 "])
def test_much_ignored_data_is_refused_with_lines_that_work(here, name):
    write(here, {".gitignore": "*/", "small/a": "1"})
    sparse(f"{name}/big.bin", 50 * 10**6)
    with pytest.raises(UsageError, match=r"Only \.gitignore names .* \(50 MB\), small") as refusal:
        sent(here)
    _, sends, _, omits, _ = str(refusal.value).split("`")
    write(here, {".daskupignore": omits})
    assert sent(here) == {"small/a"}
    write(here, {".daskupignore": sends})
    assert sent(here) == {"small/a", f"{name}/big.bin"}


def test_limits_and_mistakes_are_refused_before_anything_is_sent(here, monkeypatch):
    monkeypatch.setattr("daskup.client.code_folder.MOST_FILES", 10)
    write(here, {"code/job.py": "", "many/job.py": "", **{f"many/logs/{n}": "" for n in range(10)}})
    write(here, {"bad/job.py": "", "bad/.daskupignore": "a\nb\\"})
    sparse("code/big.bin", 10**9 + 1)
    for arguments, words in [
        (("job.py", [], "code"), "is not inside the folder code"),
        (("code/job.py", [], "code"), r"at most 1 GB is sent. The largest: big.bin \(1,000 MB\)"),
        (("code/big.bin", [], None), "is over 50 MB"),
        (("many/job.py", [], "many"), "holds over 10 files. Most are in logs"),
        (("bad/job.py", [], "bad"), "Line 2 of .*daskupignore"),
        (("job.py", [], None, ["../x"]), "Cannot fetch ../x"),
        (("job.py", [], None, ["a**"]), "stands for folders"),
    ]:
        with pytest.raises(UsageError, match=words):
            JobBundle(*arguments)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_ignore_files_and_outputs_are_read_as_people_save_them(here, encoding):
    write(here, {"a": "", "é": "", "c": "", ".daskupignore": "a\r\né\r\n".encode(encoding)})
    write(here, {"stack": OUTPUTS.encode(encoding)})
    assert sent(here) == {"c"}


def test_secrets_stay_at_home_and_their_lookalikes_do_not(here, monkeypatch):
    secrets = {
        **dict.fromkeys([".env", "sub/.env.production", "prod.env", ".envrc", ".netrc", "a.p12"], "A=1"),
        "out.json": OUTPUTS,
        "pkcs8": PEM,
        "id": _KEY.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.OpenSSH, forms.NoEncryption()),
        "locked": _KEY.private_bytes(
            forms.Encoding.PEM, forms.PrivateFormat.TraditionalOpenSSL, forms.BestAvailableEncryption(b"x")
        ),
        "a.der": _KEY.private_bytes(forms.Encoding.DER, forms.PrivateFormat.PKCS8, forms.NoEncryption()),
        "account.json": json.dumps({"private_key": PEM.decode()}),
        "kubeconfig": b"client-key-data: " + base64.b64encode(PEM),
    }
    harmless = {
        ".env.example": "A=",
        "answers.key": "1,2",
        "reader.py": 'HEADER = "-----BEGIN PRIVATE KEY-----"\nFOOTER = "-----END PRIVATE KEY-----"\n',
        "public.pem": _KEY.public_key().public_bytes(
            forms.Encoding.PEM, forms.PublicFormat.SubjectPublicKeyInfo
        ),
    }
    write(here, secrets | harmless | {"home/passphrase": "x"})
    monkeypatch.setenv("DASKUP_HOME", str(here / "home"))
    assert sent(here) == set(harmless)
    folder = read_folder(here, "job.py")
    assert set(folder.held_back) == {*secrets, "home"}
    assert (folder.held_back["out.json"], folder.held_back["id"]) == ("saved outputs", "private key")
    assert folder.held_back_line().startswith("Held back .env (environment file), ")
    assert folder.held_back_line().endswith(
        " and 6 more. To send one, add a line like `!/.env` to .daskupignore."
    )


@pytest.mark.parametrize(
    ("lines", "asked"),
    [
        ("!.env", {"conf/.env"}),
        ("!/conf/out.json", {"conf/out.json"}),
        ("!*.pem", {"conf/a.pem"}),
        ("!conf/", set()),
        ("!conf/*", set()),
        ("*\n!*/\n!*.json", set()),
    ],
)
def test_only_a_line_that_names_a_secret_sends_it(here, lines, asked):
    write(here / "conf", {".env": "A=1", "out.json": OUTPUTS, "a.pem": PEM, ".gitignore": "!.env"})
    write(here, {".daskupignore": lines})
    assert sent(here) - {"conf/.gitignore"} == asked


def test_links_out_of_the_folder_stay_at_home_until_they_are_asked_for(here, head):
    write(here.parent / "outside", {"key": PEM, "data/a.csv": "1", "data/.env": "A=1", "env/pyvenv.cfg": ""})
    for name in ("key", "data", "env", "absent"):
        Path(name).symlink_to(f"../outside/{name}")
    Path("indirect").symlink_to("key")
    (here.parent / "outside/data/loop").symlink_to(".")
    assert set(head.start(".").sent.held_back) == {"key", "data", "absent", "indirect"}
    assert texts(head.jobs[0].folder.files) == {"job.py": ""}
    write(here, {".daskupignore": "!/data\n!/key"})
    assert sent(here) == {"key", "data/a.csv"}


def test_links_inside_the_folder_lead_to_the_same_files_on_the_head(here, head):
    write(here, {"a/file": "1", "raw/big": "2", ".daskupignore": "raw/"})
    Path("absolute").symlink_to(here / "a/file")
    Path("a/around").symlink_to("../../project/a/file")
    Path("raw/back").symlink_to("../a/file")
    Path("detour").symlink_to("raw/back")
    links = {"absolute", "a/around", "detour"}
    files = head.start(".").folder.files
    assert {(files / name).resolve() for name in links} == {(files / "a/file").resolve()}
    assert sent(here, kind=LINK) == links


def test_a_link_to_what_daskupignore_omits_stays_at_home_until_it_is_asked_for(here):
    write(here, {"secrets/db.yaml": "pw", "conf/a": "", "../outside/a": "", ".daskupignore": "/secrets"})
    Path("conf/db.yaml").symlink_to("../secrets/db.yaml")
    Path("now").symlink_to("secrets")
    Path("secrets/ext").symlink_to("../../outside")
    assert sent(here) | sent(here, kind=LINK) == {"conf/a"}
    assert read_folder(here, "job.py").held_back == dict.fromkeys(
        ["conf/db.yaml", "now"], "link to what .daskupignore omits"
    )
    write(here, {".daskupignore": "/secrets\n!/conf\n!/now"})
    assert sent(here) == {"conf/a", "now/db.yaml"}
    assert set(read_folder(here, "job.py").held_back) == {"conf/db.yaml", "now/ext"}


def test_a_link_into_a_tools_folder_sends_what_it_leads_to(here):
    write(here, dict.fromkeys([".git/annex/a", "node_modules/ds/b", "node_modules/ds/c", "../outside"], "1"))
    write(here, {".daskupignore": "/node_modules/ds/c"})
    Path("a.csv").symlink_to(".git/annex/a")
    Path("data").symlink_to("node_modules/ds")
    Path("data/far").symlink_to(here.parent / "outside")
    assert sent(here) == {"a.csv", "data/b"}
    assert set(read_folder(here, "job.py").held_back) == {"data/c", "data/far"}


@pytest.mark.parametrize("line", ["", ".env"])
def test_a_link_with_a_secrets_name_keeps_its_target_at_home(here, line):
    write(here, {"envs/prod": "A=1", "aws/credentials": "", ".daskupignore": line})
    Path(".env").symlink_to("envs/prod")
    Path(".aws").symlink_to("aws")
    assert sent(here) == set()
    assert {"envs/prod", "aws/credentials"} <= set(read_folder(here, "job.py").held_back)
    write(here, {".daskupignore": "!.env"})
    assert ".env" in sent(here)


@pytest.mark.parametrize("line", ["/experiments", "experiments/", "ex*"])
def test_a_repositorys_rules_hold_in_a_folder_that_they_omit(here, line):
    write(here, {".git/config": "", ".daskupignore": f"secrets.yaml\n{line}"})
    write(here / "experiments", dict.fromkeys(["job.py", "secrets.yaml", "sub/a", "extra"], ""))
    assert sent(here / "experiments") == {"sub/a"} | (set() if line == "ex*" else {"extra"})


def test_a_script_that_is_a_link_out_of_the_folder_is_sent(here, head):
    write(here.parent, {"real.py": "print()"})
    Path("job.py").unlink()
    Path("job.py").symlink_to("../real.py")
    job = head.start(".")
    assert (texts(job.folder.files), job.sent.held_back) == ({"job.py": "print()"}, {})
