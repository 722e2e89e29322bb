"""Arrays in the daemon: names, chunks, mappings, leases and the limits on memory."""

import os

import numpy as np
import pytest
from harness import Ref, Shared, eventually, integers, refused

A = np.arange(6, dtype=np.float32).reshape(2, 3)
MIB = 1 << 20


def create(client, size, **options):
    return Ref(client.call("array.create", {"dtype": "uint8", "shape": [size]} | options)["id"])


def mapped(client, ref):
    info = client.call("array.info", ref.id, {"map": True})
    return Shared(info["shape"], info["dtype"], info["order"], fd=info["fd"])


def host_bytes(client):
    return client.call("status")["memory"]["host_bytes"]


# Names


def test_a_named_array_outlasts_its_connection_and_an_unnamed_one_does_not(daemon, client):
    with daemon.connect() as maker:
        maker.put(A, name="lasting")
        unnamed = maker.put(A)
        assert np.array_equal(client.get(unnamed), A)
    eventually(lambda: [info["name"] for info in client.call("array.list")] == ["lasting"])
    assert np.array_equal(client.get(Ref("lasting")), A)
    client.remove(Ref("lasting"))
    with refused("not_found", "lasting"):
        client.get(Ref("lasting"))


def test_a_name_is_replaced_only_on_request_and_is_bound_at_submission(client):
    first = client.put(A, name="bound")
    with refused("exists", "bound"):
        client.put(A + 1, name="bound")
    with client.lease(first, "update"):
        waiting = client.start("transpose", a=Ref("bound"))
        client.put(A + 1, name="bound", replace=True)
    assert np.array_equal(client.result(waiting)["outputs"]["b"], A.T)
    assert np.array_equal(client.get(Ref("bound")), A + 1)
    client.remove(Ref("bound"))


def test_renaming_frees_the_old_name(client):
    ref = client.put(A, name="before")
    assert client.call("array.name", "before", {"name": "after"})["id"] == ref.id
    assert [info["name"] for info in client.call("array.list")] == ["after"]
    client.remove(ref)


@pytest.mark.parametrize(
    ("options", "code", "word"),
    [
        ({"name": "123"}, "bad_argument", "digits"),
        ({"name": ""}, "bad_argument", "empty"),
        ({"name": "a\nb"}, "bad_argument", "name"),
        ({"persist": True}, "bad_argument", "name"),
        ({"data": b"123"}, "bad_shape", "3 bytes"),
        ({"data": [1, 2, 3, 256]}, "bad_type", "element 3"),
        ({"shape": [2**62]}, "too_large", 2**62),
        ({"shape": [2**47]}, "out_of_memory", "128.0 TiB"),
        ({"fd": True}, "bad_argument", "descriptor"),
    ],
)
def test_a_refused_array_leaves_nothing(client, options, code, word):
    with refused(code, word):
        create(client, 4, **options)
    eventually(lambda: client.call("array.list") == [] and host_bytes(client) == 0)


# Chunks


def test_a_new_array_is_zeros_even_after_a_dirty_one(client):
    client.remove(create(client, MIB, data=b"x" * MIB))
    assert not client.get(create(client, MIB)).any()


def test_chunks_stay_within_the_array(client):
    ref = create(client, 10)
    client.call("array.write", ref.id, 7, b"abc")
    client.call("array.write", ref.id, 10, b"")
    assert client.call("array.read", ref.id, 6, 4) == b"\0abc"
    for call in [("array.write", ref.id, 8, b"abc"), ("array.read", ref.id, 2**64 - 1, 2)]:
        with refused("bad_argument", "which has 10"):
            client.call(*call)
    with refused("too_large", "32.0 MiB"):
        client.call("array.read", ref.id, 0, 33 * MIB)


def test_an_empty_array_can_be_made_read_and_used(client):
    ref = client.put(np.empty((0, 3), np.float32))
    assert client.call("array.read", ref.id, 0, 0) == b""
    assert client.run("transpose", a=ref)["outputs"]["b"].shape == (3, 0)


def test_a_large_read_is_not_changed_by_a_later_write(client):
    ref = create(client, 8 * MIB, data=b"a" * 8 * MIB)
    read = client.send("array.read", ref.id, 0, 8 * MIB)
    client.call("array.write", ref.id, 8 * MIB - 1, b"b")
    assert client.result(read) == b"a" * 8 * MIB


# Shared memory


def test_a_mapping_sees_jobs_and_jobs_see_it(client):
    a, b = client.put(A), client.put(A.T.copy())
    with client.lease(a, "write"):
        mapped(client, a).array[...] = A + 7
    assert client.run("transpose", a=a, b=b)["outputs"]["b"]["ref"] == b.id
    with client.lease(b, "read"):
        assert np.array_equal(mapped(client, b).array, A.T + 7)


def test_a_client_cannot_resize_a_home(client):
    shared = mapped(client, client.put(A))
    for size in (0, MIB):
        with pytest.raises(PermissionError):
            os.ftruncate(shared.fd, size)


@pytest.mark.parametrize("home", ["the client's", "the daemon's"])
def test_a_memfd_is_one_array_however_it_is_named(client, home):
    if home == "the client's":
        shared = Shared.of(A)
        ref = client.share(shared)
    else:
        ref = client.put(A)
        shared = mapped(client, ref)
    with client.lease(ref, "write"):
        waiting = client.start("transpose", a=shared)
        assert not client.is_answered(waiting)
        shared.array[...] = A + 1
    assert np.array_equal(client.result(waiting)["outputs"]["b"], A.T + 1)
    with refused("exists", ref.id):
        client.share(shared)


def test_jobs_that_share_a_memfd_run_in_order(client):
    total, identity = Shared((3, 3), np.float32), np.eye(3, dtype=np.float32)
    msgids = [
        client.start("gemm", a=identity, b=identity, c=total, beta=2, keep=True) for _ in range(10)
    ]
    assert all(client.result(msgid)["outputs"]["c"]["shared"] for msgid in msgids)
    assert np.array_equal(total.array, 1023 * identity)


def test_a_kept_output_that_is_never_read_costs_no_pages(start_daemon, rng):
    client = start_daemon("--memory", "buffer").connect()
    ref = client.run("gemm", a=integers(rng, 1024, 1), b=integers(rng, 1, 1024), keep=True)
    fd = client.call("array.info", ref["outputs"]["c"]["ref"], {"map": True})["fd"]
    assert os.fstat(fd).st_blocks == 0
    os.close(fd)


# Shapes


def test_an_in_place_transpose_reshapes_the_array_at_submission(client):
    ref = client.put(A)
    with client.lease(ref, "read"):
        waiting = client.start("transpose", a=ref, in_place=True)
        assert client.call("array.info", ref.id)["shape"] == [3, 2]
    client.result(waiting)
    assert np.array_equal(client.get(ref), A.T)


def test_cancelled_transposes_give_the_shape_back(client):
    ref = client.put(A)
    with client.lease(ref, "read"):
        msgids = [client.start("transpose", a=ref, in_place=True) for _ in range(2)]
        client.call("cancel", {"msgid": msgids[0]})
        with refused("dependency_failed"):
            client.result(msgids[1])
    assert np.array_equal(client.get(ref), A)


def test_an_updated_ref_can_be_passed_back(client):
    ref = client.put(np.zeros((3, 2), np.float32, order="F"))
    output = client.run("transpose", a=A, b=ref)["outputs"]["b"]
    assert np.array_equal(client.run("transpose", a=output)["outputs"]["b"], A)


# Leases


def test_readers_share_and_a_writer_waits_for_them(daemon, client):
    ref = client.put(A)
    with daemon.connect() as other:
        with client.lease(ref, "read"):
            with other.lease(ref, "read"):
                other.run("transpose", a=ref)
            writer = other.send("array.acquire", ref.id, {"access": "write"})
            assert not other.is_answered(writer)
        version = client.call("array.info", ref.id)["version"]
        other.call("array.release", other.result(writer))
    assert client.call("array.info", ref.id)["version"] == version + 1


def test_leases_on_different_rows_do_not_conflict(client):
    ref = client.put(A)
    rows = [{"access": "write", "offset": offset, "shape": [3]} for offset in (0, 3)]
    assert len({client.call("array.acquire", ref.id, row) for row in rows}) == 2


def test_disconnecting_releases_a_lease_and_raises_the_version(daemon, client):
    ref = client.put(A)
    with daemon.connect() as holder:
        holder.call("array.acquire", ref.id, {"access": "update"})
        holder.send("array.acquire", ref.id, {"access": "read"})
        waiting = client.start("transpose", a=ref)
        assert not client.is_answered(waiting)
    assert np.array_equal(client.result(waiting)["outputs"]["b"], A.T)
    assert client.call("array.info", ref.id)["version"] == 1


def test_a_lease_is_released_once_and_by_its_holder(daemon, client):
    lease = client.call("array.acquire", client.put(A).id)
    with daemon.connect() as other, refused("not_found", lease):
        other.call("array.release", lease)
    client.call("array.release", lease)
    with refused("not_found", lease):
        client.call("array.release", lease)


def test_a_job_keeps_an_array_that_is_removed(client):
    ref = client.put(A)
    with client.lease(ref, "update"):
        waiting = client.start("transpose", a=ref)
        client.remove(ref)
    assert np.array_equal(client.result(waiting)["outputs"]["b"], A.T)
    eventually(lambda: host_bytes(client) == 0)


def test_a_running_job_outlasts_its_clients_hold_on_an_array(client):
    k = 1 << 17
    ones = Shared.of(np.ones(1024, np.float32))
    ref = client.share(ones)
    a, b = ref.view(0, (1024, k), (1, 0)), ref.view(0, (k, 1024), (0, 1))
    running = client.start("gemm", a=a, b=b)
    eventually(lambda: client.call("job", {"msgid": running})["state"] == "running")
    client.remove(ref)
    with pytest.raises(PermissionError):
        os.ftruncate(ones.fd, 0)
    assert (client.output(client.result(running), "c") == k).all()


# Limits


def test_host_memory_refuses_with_the_numbers_and_is_freed_at_once(start_daemon):
    client = start_daemon("--host-memory", "8M").connect()
    ref = create(client, 6 * MIB)
    with refused("out_of_memory", "3.0 MiB", "6.0 MiB", "8.0 MiB"):
        create(client, 3 * MIB)
    client.send("array.remove", ref.id)
    create(client, 8 * MIB)
    assert host_bytes(client) == 8 * MIB


def test_caches_make_way_under_memory_pressure(start_daemon, rng):
    client = start_daemon("--host-memory", "8M").connect()
    a = integers(rng, 1024, 512)
    client.put(a, name="stored", persist=True)
    client.run("transpose", a=Shared.of(a), b=Shared.of(a.T.copy()))
    assert host_bytes(client) == 6 * MIB
    client.remove(create(client, 8 * MIB))
    assert np.array_equal(client.get(Ref("stored")), a)


def test_quotas_refuse_with_the_numbers(start_daemon):
    client = start_daemon(config="[users]\nmemory_quota = 2M\nqueued_jobs = 2\n").connect()
    with refused("quota", "3.0 MiB", "2.0 MiB"):
        create(client, 3 * MIB)
    with refused("quota", "2.0 MiB"):
        client.submit("gemm", a=np.ones((1024, 1)), b=np.ones((1, 1024)))
    ref = client.put(A)
    with client.lease(ref, "update"):
        msgids = [client.start("transpose", a=ref) for _ in range(2)]
        for start in (client.run, client.submit):
            with refused("quota", "2 unfinished jobs"):
                start("transpose", a=A)
    assert all(client.result(msgid) for msgid in msgids)
    client.run("transpose", a=A)
