"""The same images give the same data in every format."""

import gzip

import numpy as np
import pytest
from helpers import IDX_NAMES, assert_same_run, encode_idx, write_data, write_edited_script
from PIL import Image

from benchmarks import renderings
from tf1_mnist.datasets import discovery, idx
from tf1_mnist.errors import UserError

KERAS_KEYS = "x_train", "y_train", "x_test", "y_test"
HEADER = ",".join(["label", *(f"pixel{index}" for index in range(784))])


@pytest.fixture
def arrays(mnist):
    return mnist[0][:120], mnist[1][:120], mnist[2][:20], mnist[3][:20]


def format_csv(images, labels, header=HEADER, scale=1):
    rows = np.column_stack([labels, images.reshape(-1, 784) / scale])
    return (
        "\n".join([*filter(None, [header]), *(",".join(f"{value:g}" for value in row) for row in rows)])
        + "\n"
    )


def write_csv_files(directory, arrays, encode=str.encode, suffix=".csv", **options):
    for split, pair in (("train", arrays[:2]), ("test", arrays[2:])):
        (directory / f"mnist_{split}{suffix}").write_bytes(encode(format_csv(*pair, **options)))


def write_image_directories(directory, arrays, names="0123456789"):
    for split, (images, labels) in (("training", arrays[:2]), ("testing", arrays[2:])):
        for index, (image, label) in enumerate(zip(images, labels, strict=True)):
            (path := directory / "mnist_png" / split / names[label] / f"{index}.png").parent.mkdir(
                exist_ok=True, parents=True
            )
            Image.fromarray(image).save(path)


def write_keras_file(directory, arrays):
    np.savez(directory / "mnist.npz", **dict(zip(KERAS_KEYS, arrays, strict=True)))


def write_kmnist_files(directory, arrays):
    for name, values in zip(["train-imgs", "train-labels", "test-imgs", "test-labels"], arrays, strict=True):
        np.savez_compressed(directory / f"kmnist-{name}.npz", values)


def encode_as_spreadsheet(text):
    """A European locale, with a byte order mark, Windows line ends and an empty last row."""
    return (text.replace(",", ";").replace(".", ",") + ";;;\n").replace("\n", "\r\n").encode("utf-8-sig")


FORMS = {
    "keras": write_keras_file,
    "keras, floats and one-hot": lambda path, arrays: write_keras_file(
        path, [values[..., None] / 255 if values.ndim == 3 else np.eye(10)[values] for values in arrays]
    ),
    "kmnist": write_kmnist_files,
    "csv": write_csv_files,
    "csv without a header": lambda path, arrays: write_csv_files(path, arrays, header=None),
    "csv with numbered columns": lambda path, arrays: write_csv_files(
        path, arrays, header=",".join(map(str, range(785)))
    ),
    "csv.gz": lambda path, arrays: write_csv_files(
        path, arrays, lambda text: gzip.compress(text.encode()), ".csv.gz"
    ),
    "spreadsheet": lambda path, arrays: write_csv_files(
        path, arrays, encode_as_spreadsheet, header=None, scale=255
    ),
    "images": write_image_directories,
    "images with named classes": lambda path, arrays: write_image_directories(path, arrays, "ABCDEFGHIJ"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_data(tmp_path, arrays, form):
    expected = discovery.load_directory(write_data(tmp_path / "idx", *arrays))
    (directory := tmp_path / "test 数据").mkdir()
    FORMS[form](directory, arrays)
    np.testing.assert_equal(discovery.load_directory(directory), expected)


def test_npz_gives_the_same_run_as_idx(train, tmp_path, arrays, mnist):
    write_keras_file(tmp_path, arrays)
    sources = tmp_path / "mnist.npz", write_data(tmp_path / "idx", *arrays)
    assert_same_run(*(train("softmax --steps 3 --data-dir", source).run_dir for source in sources))
    write_keras_file(tmp_path, mnist[:4])
    assert discovery.load_directory(sources[0]).name == "MNIST"


@pytest.mark.parametrize("first_column", ["", "id,"])
def test_test_set_is_held_out_where_it_has_no_labels(train, tmp_path, arrays, first_column):
    (tmp_path / "train.csv").write_text(format_csv(*arrays[:2]))
    rows = [HEADER.replace("label,", first_column), "0," * bool(first_column) + ",".join("0" * 784)]
    (tmp_path / "test.csv").write_text("\n".join(rows))
    (tmp_path / "sample_submission.csv").write_text("ImageId,Label\n1,0\n")
    contents = discovery.load_directory(tmp_path)
    assert len(contents.test_labels) == 18 and len(set(contents.test_labels)) == 10
    images = [image.tobytes() for image in (*contents.train_images, *contents.test_images)]
    assert sorted(images) == sorted(image.tobytes() for image in arrays[0])
    assert "is held out" in train("softmax --steps 1 --batch-size 9 --data-dir", tmp_path).out


def test_validation_covers_every_class_of_sorted_data(train, tmp_path, mnist):
    order = np.argsort(mnist.train_labels[:1200], kind="stable")
    write_data(tmp_path, mnist.train_images[order], mnist.train_labels[order], mnist[2][:50], mnist[3][:50])
    labels = (
        "    x = tf",
        "    print('classes', len(set(mnist.validation.labels.argmax(axis=1))))\n    x = tf",
    )
    outcome = train(
        write_edited_script("softmax_mnist.py", tmp_path / "a.py", labels),
        "--steps",
        50,
        "--data-dir",
        tmp_path,
    )
    assert "classes 10\n" in outcome.out and outcome.result["validation_accuracy"] > 0.75


def test_more_classes_need_one_edit(train, call, figures, tmp_path, mnist):
    data_dir = write_data(
        tmp_path / "data", mnist[0][:1200], mnist[1][:1200] + 17, mnist[2][:50], mnist[3][:50] + 17
    )
    train("softmax --data-dir", data_dir).assert_error("has 27 classes", "change the 10", "to 27")
    (path := tmp_path / "a.py").write_text(
        write_edited_script("softmax_mnist.py", path).read_text().replace("10]", "27]")
    )
    outcome = train(path, "--steps", 100, "--data-dir", data_dir, has_plots=True)
    assert outcome.result["curve"][-1]["accuracy"] > 0.8 and len(figures) == 4
    assert np.shape(outcome.result["confusion_matrix"]) == (27, 27)
    (seven,) = renderings.write_images("paint.png", mnist.test_images[:1], tmp_path)
    assert call("tf1_mnist.predict", outcome.run_dir, seven).out.split("\t")[1] == "24"


def test_one_of_several_data_sets_is_chosen_by_a_file(tmp_path, arrays):
    for subset, offset in (("digits", 0), ("letters", 1)):
        for name, values in zip(IDX_NAMES, arrays, strict=True):
            (tmp_path / f"emnist-{subset}-{name.replace('t10k', 'test')}").write_bytes(
                encode_idx(values + offset)
            )
    with pytest.raises(UserError, match="give the file that you need"):
        discovery.load_directory(tmp_path)
    contents = discovery.load_directory(tmp_path / "emnist-letters-train-images-idx3-ubyte")
    np.testing.assert_equal(contents.test_labels, arrays[3] + 1)


@pytest.mark.parametrize(
    ("cause", "edit"),
    [
        ("784 columns", lambda text: "\n".join(line.partition(",")[2] for line in text.splitlines())),
        (
            "label before the pixels",
            lambda text: "\n".join(f"{line[2:]},{line[0]}" for line in text.splitlines()),
        ),
        ("pixels from 0.0 to 256", lambda text: text.replace(",255", ",256")),
        ("the label 5.5", lambda text: text.replace("5,", "5.5,", 1)),
        ("columns in line 120", lambda text: text[:-100]),
        ("not a number in line 1", lambda text: text.replace(",0,", ",NA,", 1)),
        ("no labels", lambda text: "<html>"),
    ],
)
def test_invalid_csv_is_rejected(tmp_path, arrays, cause, edit):
    (tmp_path / "train.csv").write_text(edit(format_csv(*arrays[:2], header=None)))
    with pytest.raises(UserError, match=f"train.csv.*{cause}"):
        discovery.load_directory(tmp_path)


@pytest.mark.parametrize("form", ["keras", "csv", "images"])
def test_limit_holds_for_every_form(tmp_path, arrays, monkeypatch, form):
    FORMS[form](tmp_path, arrays)
    monkeypatch.setattr(idx, "MAX_COUNT", 100)
    with pytest.raises(UserError, match="1 to 100 images"):
        discovery.load_directory(tmp_path)
