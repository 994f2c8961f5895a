"""Data as people have it gives the clean files' result, or a rejection that names the cause."""

import gzip
import struct
import tracemalloc

import numpy as np
import pytest
from helpers import IDX_NAMES, encode_idx, write_data

from tf1_mnist import input_data
from tf1_mnist.datasets import discovery, idx
from tf1_mnist.errors import UserError

IMAGES, LABELS = IDX_NAMES[:2]


@pytest.fixture
def arrays(mnist):
    return mnist[0][:24], mnist[1][:24], mnist[2][:7], mnist[3][:7]


def dotted(name):
    return name.replace("-idx", ".idx")


LAYOUTS = {
    "gzip": lambda name: {f"{name}.gz": gzip.compress},
    "gzip without its suffix": lambda name: {name: gzip.compress},
    "plain with the suffix": lambda name: {f"{name}.gz": bytes},
    "dotted": lambda name: {dotted(name): bytes},
    "upper case": lambda name: {f"{name}.gz".upper(): gzip.compress},
    "second download": lambda name: {f"{name} (1).gz": gzip.compress},
    "converter": lambda name: {name.replace("t10k", "test") + ".gz": gzip.compress},
    "archiver": lambda name: {f"{name}/{dotted(name)}": bytes},
    "kaggle": lambda name: {f"{name}/{name}": bytes, dotted(name): bytes},
    "torchvision": lambda name: {f"MNIST/raw/{name}": bytes, f"MNIST/raw/{name}.gz": gzip.compress},
    "macOS zip": lambda name: {f"mnist/{name}": bytes, f"__MACOSX/mnist/._{name}": lambda _: b"\0\5\x16\7"},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_give_the_same_data(tmp_path, arrays, layout):
    directory = tmp_path / "数据 [1]"
    for name, values in zip(IDX_NAMES, arrays, strict=True):
        for relative, encode in LAYOUTS[layout](name).items():
            (directory / relative).parent.mkdir(parents=True, exist_ok=True)
            (directory / relative).write_bytes(encode(encode_idx(values)))
    contents = discovery.load_directory(directory)
    np.testing.assert_equal(contents[:4], arrays)
    assert contents.sha256 == discovery.load_directory(write_data(tmp_path / "clean", *arrays)).sha256


def test_emnist_is_transposed(tmp_path, arrays):
    for name, values in zip(IDX_NAMES, arrays, strict=True):
        stored = values.transpose(0, 2, 1) if values.ndim == 3 else values
        path = tmp_path / f"emnist-digits-{name.replace('t10k', 'test')}.gz"
        path.write_bytes(gzip.compress(encode_idx(stored)))
    np.testing.assert_equal(discovery.load_directory(tmp_path)[:4], arrays)


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("mnist.pkl.gz", ".npz"),
        ("qmnist-train-labels-idx2-int.gz", ".npz"),
        ("mnist.zip", "unpack"),
        ("mnist.npz", "again"),
    ],
)
def test_other_formats_are_rejected(train, tmp_path, name, hint):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_bytes(b"data")
    train("softmax --data-dir", tmp_path).assert_error(name, hint)
    with pytest.raises(ValueError, match=hint):
        input_data.read_data_sets(tmp_path)


def test_mnist_is_identified_by_checksum(tmp_path, mnist):
    assert discovery.load_directory(write_data(tmp_path, *mnist[:4])).name == "MNIST"
    assert discovery.load_directory(write_data(tmp_path, *mnist[:3], mnist[3][::-1])).name == "other"


def test_candidates_that_differ_are_both_named(tmp_path, arrays):
    write_data(tmp_path / "digits", *arrays)
    write_data(tmp_path / "fashion", 255 - arrays[0], *arrays[1:])
    with pytest.raises(UserError, match=f"digits/{IMAGES} and .*fashion/{IMAGES} differ"):
        discovery.load_directory(tmp_path)


CORRUPTIONS = {
    "is empty": (IMAGES, lambda images, labels: b""),
    "is truncated; download": (IMAGES, lambda images, labels: encode_idx(images)[:-1]),
    "is truncated": (IMAGES, lambda images, labels: gzip.compress(encode_idx(images))[:-9]),
    "is longer than": (LABELS, lambda images, labels: encode_idx(labels) + b"\0"),
    "corrupt gzip": (LABELS, lambda images, labels: gzip.compress(encode_idx(labels))[:-8] + bytes(8)),
    "is a web page": (IMAGES, lambda images, labels: b"<!DOCTYPE html><html>403 Forbidden</html>"),
    "is an archive": (IMAGES, lambda images, labels: b"PK\3\4" + bytes(40)),
    "contains labels, not images": (IMAGES, lambda images, labels: encode_idx(labels)),
    "contains 23 labels": (LABELS, lambda images, labels: encode_idx(labels[:-1])),
    "contains the label 100": (LABELS, lambda images, labels: encode_idx(labels + 95)),
    "with channels": (IMAGES, lambda images, labels: encode_idx(np.stack([images] * 3, -1))),
    "contains 20x28 images": (IMAGES, lambda images, labels: encode_idx(images[:, :20])),
    "claims 1,000,001 images": (IMAGES, lambda images, labels: struct.pack(">4I", 2051, 1_000_001, 28, 28)),
}


@pytest.mark.parametrize("cause", CORRUPTIONS)
def test_invalid_file_is_rejected_before_the_run(train, tmp_path, arrays, cause):
    name, contents = CORRUPTIONS[cause]
    (write_data(tmp_path, *arrays) / name).write_bytes(contents(*arrays[:2]))
    train("softmax --data-dir", tmp_path, run_dir=tmp_path / "run").assert_error(tmp_path / name, cause, "; ")
    assert not (tmp_path / "run").exists()


def test_huge_header_allocates_nothing(tmp_path):
    (tmp_path / IMAGES).write_bytes(struct.pack(">4I", 2051, 2**32 - 1, 28, 28))
    tracemalloc.start()
    with pytest.raises(UserError, match="claims"):
        idx.read_file(tmp_path / IMAGES, "images")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000


def test_scripts_never_copy_bundled_data(train, tmp_path, arrays):
    train("softmax --data_dir", tmp_path / "absent").assert_error("absent does not exist")
    train("softmax --data_dir", tmp_path).assert_error(*IDX_NAMES)
    (write_data(tmp_path, *arrays) / LABELS).unlink()
    train("softmax --data_dir", tmp_path).assert_error(f"is missing {LABELS};")
    assert len(list(tmp_path.iterdir())) == 3


def test_other_data_trains_and_is_not_compared_with_a_post(train, small_data):
    outcome = train("softmax --data-dir", small_data)
    dataset = outcome.result["dataset"]
    assert (dataset["name"], dataset["train"], dataset["validation"], dataset["test"]) == (
        "other",
        1100,
        100,
        1003,
    )
    assert f"data set: other (sha256 {dataset['sha256'][:12]})" in outcome.out
    assert outcome.result["test_accuracy"] > 0.8
    assert outcome.result["post"] is None and "reports" not in outcome.out


def decode_reference(data, kind):
    if data.startswith(b"\x1f\x8b"):
        data = gzip.decompress(data)
    dimensions = {"images": 3, "labels": 1}[kind]
    magic, *shape = struct.unpack_from(f">{dimensions + 1}I", data)
    assert magic == 0x800 + dimensions
    return np.frombuffer(data, np.uint8, offset=4 + 4 * dimensions).reshape(shape)


def test_corrupted_files_are_decoded_exactly_or_rejected(tmp_path, arrays):
    rng, path, outcomes = np.random.default_rng(0), tmp_path / "file", []
    for _ in range(1500):
        kind, values = [("images", arrays[0][:2]), ("labels", arrays[1])][rng.integers(2)]
        data = bytearray(
            gzip.compress(encode_idx(values), mtime=0) if rng.random() < 0.5 else encode_idx(values)
        )
        for _ in range(rng.integers(3)):
            data[rng.integers(20 if rng.random() < 0.5 else len(data))] = rng.integers(256)
        if rng.random() < 0.3:
            data = data[: rng.integers(len(data))]
        path.write_bytes(data)
        try:
            read = idx.read_file(path, kind)
        except UserError as error:
            assert str(error).startswith(str(path)) and "; " in str(error)
            outcomes.append("rejected")
        else:
            np.testing.assert_array_equal(read, decode_reference(data, kind), strict=True)
            outcomes.append("read")
    assert min(outcomes.count("read"), outcomes.count("rejected")) > 300
