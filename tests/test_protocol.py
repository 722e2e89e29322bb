"""The wire protocol: bad messages, bad requests, descriptors and back-pressure."""

import fcntl
import os
import select
import socket

import msgpack
import numpy as np
import pytest
from harness import Ref, RpcError, Shared, eventually, integers, job, refused

A = np.arange(4, dtype=np.float32).reshape(2, 2)


def request(msgid, method, *params):
    return msgpack.packb([0, msgid, method, params])


BROKEN = {
    "a reserved byte": (b"\xc1", 0, "bad_message"),
    "text": (b"GET / HTTP/1.1\r\n\r\n", 0, "bad_message"),
    "a map": (msgpack.packb({"method": "status"}), 0, "bad_message"),
    "an empty list": (msgpack.packb([]), 0, "bad_message"),
    "a response": (msgpack.packb([1, 9, None, None]), 9, "bad_message"),
    "no params": (msgpack.packb([0, 9, "status"]), 9, "bad_message"),
    "a negative msgid": (msgpack.packb([0, -1, "status", []]), 0, "bad_message"),
    "a number for a method": (msgpack.packb([0, 9, 5, []]), 9, "bad_message"),
    "a map for params": (msgpack.packb([0, 9, "status", {}]), 9, "bad_message"),
    "four billion values": (b"\xdd\xff\xff\xff\xff", 0, "too_large"),
    "four billion bytes": (b"\x94\x00\x01\xa3run\x91\xc6\xff\xff\xff\xff", 1, "too_large"),
    "deep nesting": (b"\x91" * 100, 0, "too_large"),
}


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_stream_gets_an_error_and_is_closed(daemon, client, case):
    data, msgid, code = BROKEN[case]
    with daemon.connect() as broken:
        broken.write(request(100, "ops") + data)
        broken.wait_until_closed()
        assert broken.result(100)
        with refused(code):
            broken.result(msgid)
    assert client.call("status")


def test_a_message_that_is_cut_off_is_reported(client):
    client.write(request(1, "run", {"op": "gemm"})[:-3])
    client.socket.shutdown(socket.SHUT_WR)
    with refused("bad_message", "middle of a message"):
        client.result(1)


@pytest.mark.parametrize("msgid", [5, 200, 70000, 2**40])
def test_the_sender_of_an_oversized_message_gets_to_read_the_error(client, msgid):
    client.socket.settimeout(60)
    client.socket.sendall(request(msgid, "array.write", "A", 0, bytes(64 << 20)))
    client.socket.setblocking(False)
    client.wait_until_closed()
    with refused("too_large", "64.0 MiB"):
        client.result(msgid)


def test_a_message_may_come_a_byte_at_a_time(client):
    for byte in request(7, "run", job("transpose", a=[[1, 2]])):
        client.write(bytes([byte]))
    assert client.result(7)["outputs"]["b"].tolist() == [[1], [2]]


def test_a_notification_takes_effect_without_a_reply(client):
    client.write(msgpack.packb([2, "hello", [{"name": "quiet"}]]))
    assert "quiet" in [entry["name"] for entry in client.call("status")["clients"]]
    assert client.answered(0) == []


def test_a_half_closed_client_gets_its_replies(client, rng):
    a = integers(rng, 700, 700)
    msgids = [client.start("gemm", a=a, b=a), client.send("status")]
    client.socket.shutdown(socket.SHUT_WR)
    client.wait_until_closed()
    assert np.array_equal(client.result(msgids[0])["outputs"]["c"], a @ a)
    assert client.result(msgids[1])


REFUSALS = [
    (["nothing"], "unknown_method", "nothing"),
    (["status", 1], "bad_argument", "status"),
    (["run"], "bad_argument", "[job]"),
    (["run", 5], "bad_argument", "an integer"),
    (["run", {"args": {}}], "bad_argument", "op"),
    (["run", job("gemmm")], "unknown_op", "gemmm"),
    (["run", job("map_reduce")], "unknown_op", "mapreduce"),
    (["run", job("gemm", a=A, b=A) | {"colour": 1}], "bad_argument", "colour"),
    (["run", job("gemm", a=A, b=A, gamma=1)], "bad_argument", "gamma"),
    (["run", job("gemm", a=A)], "bad_argument", '"b"'),
    (["run", job("gemm", a=A, b=np.ones((3, 2), np.float32))], "bad_shape", "3x2"),
    (["run", job("gemm", a=A, b=A.astype(float))], "bad_type", "float64"),
    (["run", job("transpose", a=[[1, 2], [3]])], "bad_shape", "1 items"),
    (["run", job("gemm", a=[[1], [2, 3]], b=[[1], [2]])], "bad_shape", "a: a list has 2 items"),
    (["run", job("transpose", a={"file": "a.npy"})], "bad_argument", "opens no file"),
    (["run", job("transpose", a=Ref("absent"))], "not_found", "absent"),
    (["run", job("transpose", a=Ref(2**64 - 1))], "not_found", 2**64 - 1),
    (["run", job("transpose", a=A, device="gpu7")], "no_device", "cpu0"),
    (["run", job("transpose", a=A, device="banana")], "bad_argument", "banana"),
    (["run", job("transpose", a=A, device=["cpu", "gpu7"])], "no_device", "gpu7"),
    (["run", job("transpose", a=A, device=[])], "bad_argument", "empty"),
    (["run", job("transpose", a=A, priority="urgent")], "bad_argument", "urgent"),
    (["run", job("transpose", a=A, timeout=-1)], "bad_argument", "-1"),
    (["run", job("transpose", a=A, timeout="nan")], "bad_argument", "timeout"),
    (["run", job("transpose", a=A, label="x" * 256)], "bad_argument", "label"),
    (["run", job("transpose", a=A, key="k")], "bad_argument", "submit"),
    (["run", job("transpose", a=A, after=3)], "bad_argument", "list"),
    (["run", job("transpose", a=A, after=[10**9])], "not_found", 10**9),
    (["submit", job("transpose", a=A, keep=True)], "bad_argument", "keep"),
    (["wait", 10**9], "not_found", 10**9),
    (["wait", "seven"], "bad_argument", "seven"),
    (["cancel", 2**64 - 1], "not_found", 2**64 - 1),
    (["cancel", {"msgid": 77}], "not_found", 77),
    (["job", 0], "not_found", "job 0"),
    (["jobs", {"state": "asleep"}], "bad_argument", "asleep"),
    (["hello", {"protocol": 99}], "bad_argument", 99),
    (["hello", {"weight": 0}], "bad_argument", "weight"),
    (["drain", "gpu7"], "not_found", "gpu7"),
]


@pytest.mark.parametrize(("call", "code", "word"), REFUSALS)
def test_a_bad_request_is_refused_and_the_connection_carries_on(client, call, code, word):
    with refused(code, word):
        client.call(*call)
    assert np.array_equal(client.run("transpose", a=A)["outputs"]["b"], A.T)


def test_an_error_names_its_operation_once(client):
    with pytest.raises(RpcError) as caught:
        client.run("gemm", a=A, b=A, transa="X")
    assert str(caught.value).count("gemm") == 1


def mutate(value, rng):
    """The value with one part, chosen at random, swapped for something else."""
    oddities = [None, True, -1, 0, 2**63, 1.5, "", "x", b"", [], [[]], [2**40] * 2, {}, {"ref": 1}]
    if isinstance(value, (dict, list)) and value and rng.random() < 0.85:
        keys = list(value) if isinstance(value, dict) else range(len(value))
        key = keys[rng.integers(len(keys))]
        copy = value.copy()
        copy[key] = mutate(value[key], rng)
        return copy
    return oddities[rng.integers(len(oddities))]


def test_mangled_params_harm_nothing(start_daemon, rng):
    client = start_daemon("--host-memory", "64M").connect()
    inline = {"dtype": "float32", "shape": [2, 2], "order": "C", "data": A.tobytes()}
    view = {"offset": 0, "shape": [2, 2], "strides": [2, 1]}
    gemm = job("gemm", a=inline, b={"ref": "m"} | view, c=inline, beta=[1, 0], transa="T")
    gemm |= {"device": ["cpu"], "priority": "low", "timeout": 60, "after": [], "label": "x"}
    calls = [
        ["run", gemm | {"keep": False, "trace": True}],
        ["submit", gemm | {"key": "k"}],
        ["array.create", inline | {"name": "n", "replace": True, "persist": False}],
        ["array.name", "n", {"name": "o", "replace": True, "persist": True}],
        ["array.write", "m", 0, b"1234"],
        ["array.read", "m", 4, 8],
        ["array.acquire", "m", view | {"access": "read"}],
        ["array.info", "o", {"map": False}],
        ["jobs", {"state": "done", "label": "x", "limit": 3, "before": 9}],
        ["hello", {"protocol": 1, "name": "x", "weight": 1, "inline_bytes": 99}],
    ]
    for _ in range(3000):
        method, *params = calls[rng.integers(len(calls))]
        client.put(A, name="m", replace=True)
        index = rng.integers(len(params))
        params[index] = mutate(params[index], rng)
        try:
            client.call(method, *params)
        except RpcError as error:
            assert error.message
    assert client.call("status")["connections"] == 1


# Large messages


def test_large_messages_keep_their_order(client, rng):
    a = integers(rng, 1500, 2000)
    layout = {"dtype": "float32", "shape": a.shape, "name": "large"}
    client.send("array.create", layout | {"data": a.tobytes()})
    before = client.start("transpose", a=Ref("large"))
    client.send("array.write", "large", 0, (2 * a).tobytes())
    after = client.start("transpose", a=Ref("large"))
    client.send("array.remove", "large")
    assert np.array_equal(client.result(before)["outputs"]["b"], a.T)
    assert np.array_equal(client.result(after)["outputs"]["b"], 2 * a.T)


def test_a_bad_element_in_a_large_list_is_named(client):
    rows = [[1.0] * 400 for _ in range(400)]
    rows[399][399] = "x"
    with refused("bad_argument", "element 159999"):
        client.run("transpose", a=rows)


def test_an_output_past_inline_bytes_comes_back_as_a_ref(daemon):
    with daemon.connect(inline_bytes=8) as client:
        result = client.run("transpose", a=A)
        assert "ref" in result["outputs"]["b"]
        assert np.array_equal(client.output(result, "b"), A.T)


def test_an_output_too_large_for_a_message_comes_back_as_a_ref(client):
    result = client.run("gemm", a=np.ones((3000, 1)), b=np.ones((1, 3000)))
    assert result["outputs"]["c"]["shape"] == [3000, 3000]
    last = client.call("array.read", result["outputs"]["c"]["ref"], 8 * (3000**2 - 1), 8)
    assert np.frombuffer(last).tolist() == [1]


# Back-pressure


def send_until_blocked(client, data):
    """Repeats the bytes, reading nothing, until the daemon takes no more. Returns how many went."""
    sent = 0
    while select.select([], [client.socket], [], 1)[1]:
        sent += client.socket.send((data * 64)[sent % len(data) :])
        assert sent < 64 << 20, "the daemon never pushed back"
    return sent


def test_a_client_that_reads_nothing_is_paused_alone(daemon, client):
    with daemon.connect() as deaf:
        assert send_until_blocked(deaf, request(1, "ops"))
        assert np.array_equal(client.run("transpose", a=A)["outputs"]["b"], A.T)
    eventually(lambda: client.call("status")["connections"] == 1)


def test_a_paused_client_that_vanishes_is_noticed(daemon, client):
    ref = client.put(A)
    with client.lease(ref, "write"):
        with daemon.connect() as eager:
            send_until_blocked(eager, request(1, "run", job("transpose", a=ref.document())))
            assert client.call("status")["jobs"]["queued"] == 4096
        eventually(lambda: client.call("status")["jobs"]["queued"] == 0)


def test_a_full_connection_can_still_release_its_lease(client):
    ref = client.put(A)
    with client.lease(ref, "update"):
        msgids = [client.start("transpose", a=ref) for _ in range(4100)]
        with refused("quota", "release a lease"):
            client.result(msgids[-1])
    assert np.array_equal(client.result(msgids[4000])["outputs"]["b"], A.T)


# Descriptors


def test_a_missing_descriptor_is_named(client):
    with refused("bad_argument", "b: descriptor 2"):
        shared = Shared.of(A)
        client.call("run", job("gemm", a=shared, b=shared), fds=[shared.fd])


def test_descriptors_follow_the_order_of_the_message(client):
    result = client.run("gemm", b=Shared.of(A), a=Shared.of(A + 1))
    assert np.array_equal(result["outputs"]["c"], (A + 1) @ A)


def test_stray_descriptors_do_not_shift_later_ones(client):
    stray = Shared.of(A + 5)
    client.call("status", fds=[stray.fd] * 3)
    assert np.array_equal(client.run("transpose", a=Shared.of(A))["outputs"]["b"], A.T)


def test_too_many_descriptors_end_the_connection(client):
    shared = Shared.of(A)
    client.send("status", fds=[shared.fd] * 40)
    with refused("too_large", "descriptors"):
        client.result(0)


def test_only_a_sealed_memfd_will_do(client, tmp_path):
    document = job("transpose", a=Shared.of(A).document())
    (tmp_path / "plain").write_bytes(A.tobytes())
    unsealed = os.memfd_create("unsealed", os.MFD_ALLOW_SEALING)
    os.write(unsealed, A.tobytes())
    for fd in [unsealed, os.open(tmp_path / "plain", os.O_RDWR), *os.pipe()]:
        with refused("bad_argument", "F_SEAL_SHRINK"):
            client.call("run", document, fds=[fd])
        os.close(fd)


def test_a_view_must_lie_within_its_memfd(client):
    with refused("bad_shape", "element 4"):
        client.run("transpose", a=Shared.of(A).view(1, (2, 2), (2, 1)))


def test_a_read_only_memfd_is_an_input_but_no_output(client):
    fd = os.memfd_create("constant", os.MFD_ALLOW_SEALING)
    os.write(fd, A.tobytes())
    fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_WRITE)
    document = Shared.of(A).document()
    result = client.call("run", job("transpose", a=document), fds=[fd])
    assert np.array_equal(result["outputs"]["b"], A.T)
    for arguments in [{"a": A, "b": document}, {"a": document, "in_place": True}]:
        with refused("denied", "read-only"):
            client.call("run", job("transpose", **arguments), fds=[fd])
    os.close(fd)


def test_a_memfd_may_grow_between_jobs(client):
    fd = os.memfd_create("growing", os.MFD_ALLOW_SEALING)
    fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
    for rows in (1, 2):
        os.write(fd, A[rows - 1].tobytes())
        document = {"fd": True, "dtype": "float32", "shape": [rows, 2]}
        result = client.call("run", job("transpose", a=document), fds=[fd])
        assert np.array_equal(result["outputs"]["b"], A[:rows].T)
    os.close(fd)


# Reports


def test_jobs_are_listed_newest_first_in_pages(client):
    ids = []
    for _ in range(3):
        ids.append(client.run("transpose", a=A, label="pages")["id"])
        ids.append(client.submit("transpose", a=A, label="pages"))
        client.call("wait", ids[-1])
    first = client.call("jobs", {"label": "pages", "limit": 4})
    rest = client.call("jobs", {"label": "pages", "before": first[-1]["id"]})
    assert [entry["id"] for entry in first + rest] == ids[::-1]
    assert [entry["durable"] for entry in rest] == [True, False]
    assert client.call("jobs", {"label": "pages", "state": "failed"}) == []


def test_ops_describes_operands_and_parameters(client):
    gemm = {op["name"]: op for op in client.call("ops")}["gemm"]
    assert [operand["output"] for operand in gemm["operands"]] == [False, False, True]
    defaults = {param["name"]: param["default"] for param in gemm["params"]}
    assert defaults == {"alpha": 1, "beta": 0, "transa": "N", "transb": "N", "precision": "auto"}
