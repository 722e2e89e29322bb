"""What one user can see of another, and do to them."""

import contextlib
import os
import stat

import numpy as np
import pytest
from harness import Client, Ref, RpcError, eventually, integers, job, refused
from stored import A, counts, output
from test_tokens import ALICE, BOB, create

FOR_ADMINS = [
    ["drain", "cpu0"],
    ["resume", "cpu0"],
    ["tune", "cpu0", {}],
    ["run", job("nrm2", x=[3, 4], tuning={})],
    ["stop"],
    ["token.create", 0],
    ["token.list"],
    ["token.revoke", BOB],
]
REPORTS = ["status", "metrics", "jobs", "array.list", "devices", "ops", "hello"]


@pytest.fixture(scope="module")
def module_daemon(start_module_daemon):
    return start_module_daemon(scheme="tcp", config=f"[daemon]\nsocket_group = {os.getgid()}")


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


class Belongings:
    """One of each kind of thing that a user can have. The device is left drained."""

    def __init__(self, owner, admin, rng):
        owner.call("hello", {"name": "secret", "inline_bytes": 0})
        self.values = integers(rng, 200, 200)
        done = owner.submit("transpose", a=self.values.T, label="secret")
        self.refs = [
            owner.put(self.values),
            owner.put(self.values, name="secret", replace=True),
            owner.put(self.values, name="secret and kept", persist=True, replace=True),
            Ref(owner.call("wait", done)["outputs"]["b"]["ref"]),
        ]
        self.lease = owner.call("array.acquire", owner.put(A).id, {"access": "update"})
        ran = owner.run("transpose", a=A, label="secret")["id"]
        admin.call("drain", "cpu0")
        self.msgid = owner.start("transpose", a=A, label="secret")
        running = owner.call("job", {"msgid": self.msgid})["id"]
        queued, cancelled = (owner.submit("transpose", a=A, label="secret") for _ in range(2))
        owner.call("cancel", cancelled)
        self.jobs = [done, ran, running, queued, cancelled]

    def attempts(self):
        for name in [*(ref.id for ref in self.refs), "secret", "secret and kept"]:
            yield "array.info", name
            yield "array.read", name, 0, 4
            yield "array.write", name, 0, b"1234"
            yield "array.acquire", name
            yield "array.name", name, {"name": "mine"}
            yield "array.remove", name
            yield "submit", job("transpose", a={"ref": name, "copy": True})
            for method in ("run", "submit"):
                yield method, job("transpose", a=Ref(name))
                yield method, job("transpose", a=self.values, b=Ref(name))
                yield method, job("sparse", source="input b : vector[n]", inputs={"b": Ref(name)})
        for job_id in self.jobs:
            yield from ((method, job_id) for method in ("job", "wait", "cancel", "retry"))
            yield from ((how, job("transpose", a=A, after=[job_id])) for how in ("run", "submit"))
        yield from ((method, {"label": "secret"}) for method in ("wait", "cancel", "retry"))
        yield from ((method, {"msgid": self.msgid}) for method in ("job", "cancel"))
        yield "lease.read", self.lease, 0, 4
        yield "lease.write", self.lease, 0, b"1234"
        yield "array.release", self.lease


def all_methods(client):
    with pytest.raises(RpcError) as raised:
        client.call("no such method")
    return set(raised.value.message.split("the methods are ")[1].split(", "))


def test_no_method_reaches_what_is_anothers(connect_as, client, rng):
    alice, bob = connect_as(ALICE), connect_as(BOB)
    hers = Belongings(alice, client, rng)
    try:
        for attempt in hers.attempts():
            with refused("not_found"):
                bob.call(*attempt)
        seen = str([bob.call(method) for method in REPORTS])
        assert "secret" not in seen and f"'{ALICE}'" not in seen and f'"{ALICE}"' not in seen
        assert not bob.call("jobs", {"label": "secret"})
        assert "secret" in str(client.call("status")) and f'"{ALICE}"' in client.call("metrics")
        bob.remove(bob.put(A, name="secret"), bob.put(A, name="secret and kept", persist=True))

        # A method that is added must be added here too.
        tried = {call[0] for call in [*hers.attempts(), *FOR_ADMINS]}
        assert all_methods(bob) == tried | {*REPORTS, "array.create"}
        states = [alice.call("job", job_id)["state"] for job_id in hers.jobs]
        assert states == ["done", "done", "queued", "queued", "cancelled"]
    finally:
        client.call("resume", "cpu0")
    assert all(np.array_equal(alice.get(ref), hers.values) for ref in hers.refs)


def test_keys_and_labels_are_each_users_own_even_against_the_owner(connect_as, client, request):
    alice, same = connect_as(ALICE), request.node.name
    client.call("drain", "cpu0")
    ours = client.submit("transpose", a=A, key=same, label=same)
    hers = alice.submit("transpose", a=A + 1, key=same, label=same)
    assert client.call("cancel", {"label": same}) == counts(cancelled=1)
    client.call("resume", "cpu0")
    assert [each["id"] for each in client.call("jobs", {"label": same})] == [hers, ours]
    for method in ("wait", "retry"):
        with refused("not_found"):
            client.call(method, hers)
    assert np.array_equal(output(alice, hers), A.T + 1)


def test_owners_outlast_a_crash(start_daemon, rng):
    daemon = start_daemon(scheme="tcp")
    tokens = [create(daemon, uid) for uid in (ALICE, BOB)]
    hers = Belongings(daemon.dial(token=tokens[0]), daemon.connect(), rng)
    daemon.kill()
    daemon.start()
    alice, bob = (daemon.dial(token=token) for token in tokens)
    for attempt in hers.attempts():
        with refused("not_found"):
            bob.call(*attempt)
    assert bob.call("jobs") == bob.call("array.list") == []
    assert all(np.array_equal(alice.get(ref), hers.values) for ref in hers.refs[2:])


@pytest.mark.parametrize("is_shared", [False, True])
def test_the_socket_and_the_state_are_private_unless_a_group_is_named(start_daemon, is_shared, rng):
    config = f"[daemon]\nsocket_group = {os.getgid()}" if is_shared else ""
    daemon = start_daemon(config=config, started=False).start(umask=0)
    client = daemon.connect()
    client.put(integers(rng, 200, 200), name="spooled", persist=True)
    client.call("token.create", ALICE)
    assert stat.S_IMODE(daemon.socket.stat().st_mode) == (0o660 if is_shared else 0o600)
    paths = [daemon.state_dir, *daemon.state_dir.rglob("*")]
    assert len(paths) >= 5 and not [path for path in paths if path.stat().st_mode & 0o077]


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
