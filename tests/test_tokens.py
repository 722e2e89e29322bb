"""Tokens: making, storing and revoking them."""

import hashlib
import json
import os
import resource
import stat

import numpy as np
import pytest
from harness import refused

A = np.arange(6, dtype=np.float32).reshape(2, 3)
ALICE, BOB = 54321, 54322


@pytest.fixture(scope="module")
def module_daemon(start_module_daemon):
    return start_module_daemon(scheme="tcp")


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
    assert {token["id"] for token in daemon.connect().call("token.list")} == made and len(
        made
    ) == 24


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
