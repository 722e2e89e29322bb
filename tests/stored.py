"""What the tests of stored jobs share."""

import numpy as np

A = np.arange(6, dtype=np.float32).reshape(2, 3)
ONE = np.ones((1, 1), np.float32)


def submit_all(client, documents):
    return [client.result(msgid) for msgid in [client.send("submit", each) for each in documents]]


def output(client, job_id, name="b"):
    return client.output(client.call("wait", job_id), name)


def counts(done=0, failed=0, cancelled=0):
    return {"done": done, "failed": failed, "cancelled": cancelled}
