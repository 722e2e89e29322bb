"""The MapReduce applications and examples, against Python and NumPy."""

import re
from collections import Counter, defaultdict

import numpy as np
import pytest
from bench.mapreduce import WordCount, even_words
from harness import ROOT, Shared, refused
from harness.pairs import lines_of, random_text
from mapreduce_sites import everywhere

EXAMPLES = ROOT / "examples/mapreduce"
MARK = b"\xef\xbb\xbf"


def counts(*texts):
    words = Counter(word for text in texts for word in text.removeprefix(MARK).split())
    return sorted(words.items())


# wordcount

WORDCOUNT = everywhere("cpu", "streamed", "split", "shaped", "shaped-streamed", "gpu-streamed")


@WORDCOUNT
def test_wordcount(site, rng):
    texts = [MARK + random_text(rng, site.size), b"", MARK + b"last", random_text(rng, 999)]
    assert site.pairs("wordcount", *texts) == counts(*texts)
    assert site.devices_used == (2 if site.device == "all" else 1)


@WORDCOUNT
def test_wordcount_of_next_to_nothing(site):
    for text in b"", MARK, b" \n", b"a", b"\0", MARK[:2], MARK * 2, b"a " + MARK + b"a a":
        assert site.pairs("wordcount", text) == counts(text)


@WORDCOUNT
def test_wordcount_of_one_hot_key_and_of_distinct_keys(site, rng):
    count = site.size // 8
    assert site.pairs("wordcount", b"hot " * count) == [(b"hot", count)]
    for form in b"%x", b"a-start-that-is-the-same-%d":
        text = b"\n".join(form % n for n in rng.permutation(count // len(form) * 2).tolist())
        assert site.pairs("wordcount", text) == counts(text)


@WORDCOUNT
def test_wordcount_of_long_words(site):
    long = b"x" * (site.size // 16)
    text = b" ".join([long, b"x", long + b"y", long, *(b"x" * n for n in range(70)), long[1:]])
    assert site.pairs("wordcount", text) == counts(text)


@everywhere("cpu", but=["simulated"])
def test_wordcount_reads_nothing_beyond_a_page(site):
    """An array is mapped between pages that cannot be read."""
    for size in [*range(1, 20), 63, 64, 65]:
        text = (b"ab " * 4096 + b"z" * size)[-4096:]
        assert site.pairs("wordcount", Shared.of(np.frombuffer(text, np.uint8))) == counts(text)


@everywhere("cpu", but=["simulated"])
def test_wordcount_of_a_book(site, test_data):
    text = (test_data / "text/alice_utf8.txt").read_bytes()
    pairs = site.pairs("wordcount", text)
    assert pairs == counts(text) and sum(count for _, count in pairs) == 29465


def test_wordcount_is_short():
    assert len((ROOT / "proto/ops/mapreduce/apps/wordcount.cl").read_text().splitlines()) <= 20


@pytest.mark.full
@pytest.mark.huge
def test_wordcount_past_4_gib_and_2_to_the_32(client):
    """Counts and offsets outgrow 32 bits. The same memory is the input twice."""
    client.timeout = 900
    text = Shared([(1 << 32) + 4096], np.uint8)
    text.array.view(np.uint16)[:] = int.from_bytes(b"a ", "little")
    text.array[-2] = ord("z")
    ref = client.share(text)
    outputs = client.run("mapreduce", app="wordcount", inputs=[ref] * 2)["outputs"]
    assert outputs["keys"].tobytes() == b"az"
    assert outputs["values"].tolist() == [len(text.array) - 2, 2]
    client.remove(ref)


@pytest.mark.full
@pytest.mark.huge
def test_gigabytes_of_distinct_words_on_a_small_device(start_daemon):
    client = start_daemon("--device-memory", "256M").connect()
    client.timeout = 900
    text = even_words(512 << 20, is_distinct=True)
    job = WordCount(client, client.share(text), "cpu0")
    job(1)
    found = job.output("values")
    assert len(found) == len(text.array) // 9 and (found == 1).all()


@everywhere(but=["streamed", "shaped-streamed", "gpu-streamed", "simulated", "gpu"])
def test_wordcount_of_words_of_many_megabytes(site):
    long = b"x" * (20 << 20)
    text = b" ".join([b"a", long, long + b"y", b"a", long])
    assert site.pairs("wordcount", text) == counts(text)


# The others


@everywhere("cpu", "streamed", "split", "gpu-streamed")
def test_grep(site, rng):
    texts = [MARK + random_text(rng, site.size), b"\n\nAaB\r\nno\naab"]
    lines = [
        ([number, at], line)
        for number, text in enumerate(texts)
        for at, line in enumerate(lines_of(text), 1)
    ]
    found = [pair for pair in lines if b"aab" in pair[1]]
    assert site.pairs("grep", *texts, pattern="aab") == found
    assert site.pairs("grep", *texts, pattern="") == lines
    assert site.pairs("grep", *texts, pattern="nowhere") == []
    others = [pair for pair in lines if b"aab" not in pair[1].lower()]
    assert site.pairs("grep", *texts, pattern="aAB", ignore_case=True, invert="true") == others


@everywhere("cpu", "streamed")
def test_inverted_index(site, rng):
    def index(documents):
        places = defaultdict(list)
        for number, document in documents:
            for word in set(document.split()):
                places[word].append(number)
        return sorted(places.items())

    texts = [random_text(rng, site.size // 8) for _ in range(3)]
    assert site.pairs("inverted-index", *texts) == index(enumerate(texts))
    by_line = index(enumerate(lines_of(texts[0]), 1))
    assert site.pairs("inverted-index", texts[0], lines=True) == by_line


def histogram(data, bins, limits=None):
    heights, edges = np.histogram(data, bins, limits)
    return list(zip(edges[:-1].tolist(), heights.tolist(), strict=True))


@everywhere()
def test_histogram(site, rng):
    x = rng.normal(3, 2, site.size // 32).round(1)
    spoilt = np.append(x, [np.nan, np.inf])
    assert site.pairs("histogram", spoilt) == histogram(x, 10)
    assert site.pairs("histogram", x, x, bins=50, low=0, high=5) == histogram([x, x], 50, (0, 5))
    assert site.pairs("histogram", x, low=-20) == histogram(x, 10, (-20, x.max()))
    assert site.pairs("histogram", np.full(9, 8.0), bins=3) == histogram([8.0] * 9, 3)
    assert [count for _, count in site.pairs("histogram", np.full(9, 1e17), bins=3)] == [0, 9, 0]
    assert site.pairs("histogram", x[:0], bins=2, low=0, high=1) == []
    with refused("program_failed", "low must be below high"):
        site.pairs("histogram", x, low=1, high=0)


@everywhere()
def test_histogram_of_bytes(site, rng):
    data = rng.integers(0, 200, site.size // 4, np.uint8)
    assert site.pairs("histogram", data) == histogram(data, 256, (0, 256))


def blobs(rng, count, centers):
    return centers[rng.integers(0, len(centers), count)] + rng.normal(0, 1, (count, 3))


def lloyd(points, centers):
    """One step: the new centres, and the sizes and the inertia of the old."""
    distances = ((points[:, None] - centers) ** 2).sum(2)
    nearest = distances.argmin(1)
    sizes = np.bincount(nearest, minlength=len(centers))
    means = [points[nearest == i].mean(0) if n else centers[i] for i, n in enumerate(sizes)]
    return np.array(means), sizes, distances.min(1).sum()


@everywhere("cpu", "split")
def test_kmeans_takes_the_steps_of_lloyd(site, rng):
    points = blobs(rng, site.size // 64, rng.normal(0, 2, (4, 3)))
    centers = start = np.vstack([points[:4], [1e6] * 3])
    for _ in range(2):
        centers, sizes, inertia = lloyd(points, centers)
    outputs = site.outputs("kmeans", points, centers=start, limit=2)
    np.testing.assert_allclose(outputs["values"], centers, rtol=1e-9)
    assert outputs["keys"].tolist() == [0, 1, 2, 3, 4]
    assert outputs["sizes"].tolist() == sizes.tolist()
    assert outputs["inertia"] == pytest.approx(inertia)
    assert (outputs["steps"], outputs["converged"]) == (2, False)


@everywhere(but=["streamed", "shaped-streamed", "gpu-streamed", "simulated"])
def test_kmeans_of_wide_rows(site, rng):
    points = rng.integers(0, 256, (3000, 784), np.uint8)
    outputs = site.outputs("kmeans", points, centers=points[:5], limit=1)
    np.testing.assert_allclose(outputs["values"], lloyd(points, 1.0 * points[:5])[0], rtol=1e-12)


@everywhere("cpu", "split")
def test_kmeans_finds_clusters_by_itself(site, rng):
    truth = np.array([[-1e4, 0, 0], [0, 1e4, 0], [1e4, 0, 5]])
    points = blobs(rng, site.size // 64, truth)
    outputs = site.outputs("kmeans", points, k=3)
    centers = outputs["centers"][outputs["centers"][:, 0].argsort()]
    np.testing.assert_allclose(centers, lloyd(points, truth)[0], rtol=1e-9)
    assert outputs["converged"]
    with refused("program_failed", "fewer than k distinct"):
        site.outputs("kmeans", points[[0, 1, 0, 1]], k=3)
    with refused("program_failed", "not finite", "row 2 of input 0"):
        site.outputs("kmeans", np.vstack([points[:2], [np.nan] * 3]), k=3)


@everywhere()
def test_linear_regression(site, rng):
    x = rng.normal(0, 1, (site.size // 64, 3))
    y = x @ [2, -3, 0.5] + 7 + rng.normal(0, 0.1, len(x))
    *slopes, intercept = np.linalg.lstsq(np.column_stack([x, np.ones(len(x))]), y, None)[0]

    ((_, fit),) = site.pairs("linear-regression", np.asfortranarray(np.column_stack([x, y])))
    np.testing.assert_allclose(fit, [*slopes, intercept], rtol=1e-10)
    ((_, fit),) = site.pairs("linear-regression", np.column_stack([x + 1e7, y]))
    np.testing.assert_allclose(fit[:3], slopes, rtol=1e-6)
    with refused("program_failed", "follows from the others"):
        site.pairs("linear-regression", np.column_stack([x[:, :2], x[:, 0] - x[:, 1], y]))
    with refused("program_failed", "no rows"):
        site.pairs("linear-regression", np.zeros((0, 4)))


# Examples


@everywhere()
def test_weblog(site, rng):
    sample = (EXAMPLES / "access.log").read_bytes().splitlines(keepends=True)
    log = b"".join(
        sample[n % len(sample)].replace(b"logo", b"images/%d" % n).replace(b"5120", b"%d" % n**3)
        for n in rng.integers(0, 9999, site.size // 100).tolist()
    )
    log += sample[0].replace(b"GET / ", rb"GET /a\"b\\ ")
    sums = Counter()
    for url, size in re.findall(rb'"[A-Z]+ ([^ ?]+)\S* HTTP/..." \d+ (\d+|-)', log):
        sums[url] += 0 if size == b"-" else int(size)
    assert site.pairs((EXAMPLES / "weblog.cl").read_text(), log) == sorted(sums.items())


@everywhere()
def test_anagrams(site, rng):
    letters = rng.choice(np.frombuffer(b"abcdeABC  ", np.uint8), site.size // 4).tobytes()
    groups = defaultdict(set)
    for word in letters.lower().split():
        if 3 <= len(word) <= 64:
            groups[bytes(sorted(word))].add(word)
    pairs = site.pairs((EXAMPLES / "anagrams.cl").read_text(), letters, shortest=3)
    assert pairs == [(key, sorted(words)) for key, words in sorted(groups.items())]
