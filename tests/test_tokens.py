"""Tokens, and what one user can do to another."""

import contextlib
import hashlib
import json
import os
import resource
import stat

import numpy as np
import pytest
from harness import Client, Ref, eventually, job, refused

A = np.arange(6, dtype=np.float32).reshape(2, 3)
ALICE, BOB = 54321, 54322
FOR_ADMINS = [
    ["drain", "cpu0"],
    ["resume", "cpu0"],
    ["stop"],
    ["token.create", 0],
    ["token.list"],
    ["token.revoke", BOB],
]


@pytest.fixture(scope="module")
def module_daemon(start_module_daemon):
    return start_module_daemon(scheme="tcp", config=f"[daemon]\nsocket_group = {os.getgid()}")


def create(daemon, user):
    return daemon.hcd("token", "create", user).stdout.strip()


def test_a_token_stands_for_its_user_and_is_stored_hashed(start_daemon):
    daemon = start_daemon(scheme="tls")
    first, second = create(daemon, "nobody"), create(daemon, "nobody")
    daemon.kill()
    daemon.start()
    for token in (first, second):
        assert daemon.dial(greet=False).call("hello", {"token": token})["user"] == "nobody"

    file = daemon.state_dir / "tokens"
    digest = hashlib.sha256(first.encode()).hexdigest()
    assert digest in file.read_text() and stat.S_IMODE(file.stat().st_mode) == 0o600
    listed = json.loads(daemon.hcd("token", "list", "nobody", "--json").stdout)
    assert len(listed) == 2 and listed[0]["id"] == digest[:8]
    shown = daemon.hcd("token", "list").stdout
    stored = [path.read_bytes() for path in daemon.state_dir.rglob("*") if path.is_file()]
    assert digest[:8] in shown
    assert first[4:].encode() not in b"".join(stored) + (shown + daemon.log + str(listed)).encode()
    with refused("denied"):
        daemon.dial(token=digest)


def test_revoking_ends_connections_and_outlasts_a_crash(start_daemon):
    daemon = start_daemon(scheme="tls")
    token = create(daemon, ALICE)
    alice, bob = daemon.dial(token=token), daemon.dial(token=create(daemon, BOB))
    alice.call("array.acquire", alice.put(A).id, {"access": "write"})
    daemon.hcd("token", "revoke", ALICE)
    alice.wait_until_closed()
    with refused("denied", "revoked"):
        alice.result(0)
    assert bob.call("status")["arrays"] == 0
    assert "has no token" in daemon.hcd("token", "revoke", ALICE, status=2).stderr
    daemon.kill()
    daemon.start()
    with refused("denied", "wrong, or has been revoked"):
        daemon.dial(token=token)

    local = daemon.connect()
    daemon.hcd("token", "revoke", os.getuid())  # through a connection that this ends
    assert "revoked" in daemon.hcd("status", status=3).stderr
    assert [token["uid"] for token in local.call("token.list")] == [BOB]


def test_changes_at_once_are_all_kept(start_daemon):
    daemon = start_daemon()
    clients = [daemon.connect() for _ in range(8)]
    sent = [(client, client.send("token.create", ALICE)) for client in clients for _ in range(3)]
    made = {client.result(msgid)["id"] for client, msgid in sent}
    daemon.restart()
    assert {token["id"] for token in daemon.connect().call("token.list")} == made and len(made) == 24


def test_a_disk_that_fails_makes_no_token_but_revokes_one(start_daemon):
    daemon = start_daemon(scheme="tcp")
    token, admin = create(daemon, ALICE), daemon.connect()
    before = (daemon.state_dir / "tokens").read_bytes()
    limits = resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (20, limits[1]))
    with refused("store_failed", "File too large"):
        admin.call("token.create", BOB)
    with refused("store_failed", "until the daemon restarts"):
        admin.call("token.revoke", ALICE)
    with refused("denied"):
        daemon.dial(token=token)
    assert (daemon.state_dir / "tokens").read_bytes() == before
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, limits)
    admin.call("token.revoke", ALICE)
    daemon.restart()
    assert [each["uid"] for each in daemon.connect().call("token.list")] == [os.getuid()]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "line 1 is damaged"),
        ("hcd tokens 2\n", "version 2"),
        (f"hcd tokens 1\n0 0 {'a' * 63}\n", "line 2 is damaged"),
        (f"hcd tokens 1\n4294967296 0 {'a' * 64}\n", "line 2 is damaged"),
    ],
)
def test_an_unreadable_file_is_refused_untouched(start_daemon, text, words):
    daemon = start_daemon(started=False)
    daemon.state_dir.mkdir()
    (daemon.state_dir / "tokens").write_text(text)
    assert words in daemon.hcd(*daemon.serve_arguments(), status=1).stderr
    assert (daemon.state_dir / "tokens").read_text() == text


def test_mistakes_are_explained(daemon):
    assert "usage" in daemon.hcd("token", "create", status=2).stderr
    assert "usage" in daemon.hcd("token", "destroy", "root", status=2).stderr
    assert "known user" in daemon.hcd("token", "create", "no such user", status=2).stderr
    (daemon.folder / "wrong").write_text("hcd_wrong\n")
    (daemon.folder / "prose").write_text("my token\n")
    for file, status, words in [
        (None, 3, "hcd token create"),
        ("absent", 2, "No such file"),
        ("prose", 2, "nothing else"),
        ("wrong", 3, "the token is wrong"),
    ]:
        assert words in daemon.hcd("status", env={"HCD_TOKEN_FILE": file}, status=status).stderr


# Isolation


@pytest.fixture(params=["by token", "by credentials"])
def connect_as(request, daemon):
    if request.param == "by credentials" and os.geteuid() != 0:
        pytest.skip("only root can be other users")

    def connect(uid):
        if request.param == "by token":
            return stack.enter_context(daemon.dial(token=create(daemon, uid)))
        daemon.folder.chmod(0o711)
        os.seteuid(uid)
        try:
            return stack.enter_context(Client(daemon.socket))
        finally:
            os.seteuid(0)

    with contextlib.ExitStack() as stack:
        yield connect


def test_administration_is_for_the_owner(connect_as):
    alice = connect_as(ALICE)
    for call in FOR_ADMINS:
        with refused("denied", "owner"):
            alice.call(*call)
    assert alice.devices()["cpu0"]["state"] == "ready"


def test_users_reach_only_their_own(connect_as, client):
    alice, bob = connect_as(ALICE), connect_as(BOB)
    alice.call("hello", {"name": "secret"})
    theirs = alice.put(A, name="A", replace=True)
    stored = alice.submit("transpose", a=A, label="secret", key="same")
    alice.call("wait", stored)
    for call in [
        ["array.info", theirs.id],
        ["array.read", theirs.id, 0, 4],
        ["array.write", "A", 0, b"1234"],
        ["array.acquire", theirs.id],
        ["array.name", theirs.id, {"name": "mine"}],
        ["array.remove", theirs.id],
        ["run", job("transpose", a=theirs)],
        ["submit", job("transpose", a=Ref("A"))],
        ["run", job("transpose", a=A, after=[stored])],
        *([method, stored] for method in ("job", "wait", "cancel")),
    ]:
        with refused("not_found"):
            bob.call(*call)
    assert bob.submit("transpose", a=A + 1, key="same") != stored
    bob.remove(bob.put(A + 1, name="A"))
    assert np.array_equal(alice.get(Ref("A")), A)

    reports = ["status", "metrics", "jobs", "array.list"]
    seen = str([bob.call(method) for method in reports])
    assert "secret" not in seen and f"'{ALICE}'" not in seen and f'"{ALICE}"' not in seen
    assert "secret" in str(client.call("status")) and f'"{ALICE}"' in client.call("metrics")


def test_a_users_connections_are_bounded(start_daemon):
    daemon = start_daemon(scheme="tcp", config=f"[user {ALICE}]\nconnections = 2")
    token = create(daemon, ALICE)
    first, _ = daemon.dial(token=token), daemon.dial(token=token)
    with refused("quota", "2 connections"):
        daemon.dial(token=token)
    admin = daemon.dial()
    first.close()
    eventually(lambda: admin.call("status")["connections"] == 2)
    assert daemon.dial(token=token).call("status")


def test_text_stays_text(daemon, client):
    nasty = "'); DROP TABLE jobs; -- %s%n \"\\"
    client.call("hello", {"name": nasty})
    stored = client.submit("transpose", a=A, key=nasty, label=nasty)
    client.call("wait", stored)
    assert [each["id"] for each in client.call("jobs", {"label": nasty})] == [stored]
    assert nasty in daemon.hcd("status").stdout and nasty in daemon.hcd("jobs").stdout
    for call in [["hello", {"name": "\x1b[2J"}], ["token.create", "a\nhcd: forged"]]:
        with refused("bad_argument"):
            client.call(*call)
    assert "forged" not in daemon.log
