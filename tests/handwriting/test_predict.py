import time

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from helpers import ROOT, run_python
from PIL import ExifTags, Image, ImageDraw, ImageOps

from benchmarks import renderings
from tf1_mnist.storage import checkpoints

PREDICT = "tf1_mnist.predict"


@pytest.fixture(scope="module")
def tuned_run(train):
    return train("cnn_tuned --steps 200", has_curves=False)


def test_tuned_cnn_learns_quickly(tuned_run):
    assert tuned_run.result["test_accuracy"] > 0.98
    assert tuned_run.result["post"] is None and "in no post" in tuned_run.out


def parse_digits(outcome):
    return [int(line.split("\t")[1]) for line in outcome.out.splitlines()]


@pytest.mark.parametrize("form", renderings.FORMS)
def test_rendered_digits_are_read(call, tuned_run, mnist, tmp_path, form):
    paths = renderings.write_images(form, mnist.test_images[:15], tmp_path)
    outcome = call(PREDICT, tuned_run.run_dir, *paths)
    assert (outcome.status, outcome.err) == (0, "")
    assert np.sum(parse_digits(outcome) == mnist.test_labels[:15]) >= 14


@pytest.mark.parametrize("command", ["softmax", "mlp --epochs 4 --init scaled"])
def test_any_experiments_run_works_after_a_move(call, train, mnist, small_data, tmp_path, command):
    run_dir = train(f"{command} --data-dir", small_data).run_dir.rename(tmp_path / "移动 [了]")
    paths = renderings.write_images("paint.png", mnist.test_images[:20], tmp_path)
    out = call(PREDICT, run_dir, *paths).out  # so weak a model may reject a digit of many strokes
    assert (
        sum(f"{path}\t{label}\t" in out for path, label in zip(paths, mnist.test_labels, strict=False)) >= 10
    )


def test_ones_that_fill_their_image(call, tuned_run, mnist, tmp_path):
    paths = renderings.write_images("cropped-tight.bmp", mnist.train_images[[102, 398, 556, 678]], tmp_path)
    assert parse_digits(call(PREDICT, tuned_run.run_dir, *paths)) == [1, 1, 1, 1]


@pytest.mark.parametrize(
    ("form", "cause"), [("on-a-desk.jpg", "looks blank"), ("ruled-paper.jpg", "no digit that stands out")]
)
def test_blank_page_is_rejected(call, tuned_run, tmp_path, form, cause):
    paths = renderings.write_images(form, np.zeros((12, 28, 28), np.uint8), tmp_path)
    outcome = call(PREDICT, tuned_run.run_dir, *paths)
    assert (outcome.status, outcome.out, len(outcome.err.splitlines())) == (1, "", 12)
    assert cause in outcome.err


@pytest.mark.parametrize("margin", [0, 20])
def test_faint_stroke_is_not_taken_for_a_ruled_line(call, tuned_run, tmp_path, margin):
    seven = Image.new("L", (200, 300), 255)
    ImageDraw.Draw(seven).line([(0, 2), (199, 2)], fill=120, width=3)
    ImageDraw.Draw(seven).line([(199, 2), (70, 299)], fill=0, width=3)
    ImageOps.expand(seven, margin, 255).save(tmp_path / "seven.png")
    assert parse_digits(call(PREDICT, tuned_run.run_dir, tmp_path / "seven.png")) == [7]


def test_saved_input_is_prepared_as_mnist_was(call, tuned_run, mnist, tmp_path):
    (path,) = renderings.write_images("photo.jpg", mnist.test_images[:1], tmp_path)
    call(PREDICT, tuned_run.run_dir, path, path, "--save-inputs", tmp_path / "seen")
    first, second = sorted((tmp_path / "seen").iterdir())
    image = Image.open(first)
    left, top, right, bottom = image.getbbox()
    seen = np.asarray(image, float)
    assert image.size == (28, 28) and max(right - left, bottom - top) == 20
    assert np.tensordot(np.indices((28, 28)), seen) / seen.sum() == pytest.approx([14, 14], abs=0.5)
    assert np.corrcoef(seen.ravel(), mnist.test_images[0].ravel())[0, 1] > 0.8
    assert first.read_bytes() == second.read_bytes()


def test_invalid_images_do_not_stop_the_others(tuned_run, mnist, tmp_path):
    rng = np.random.default_rng(0)
    renderings.render_photo(mnist.test_images[0], rng, (4000, 3000)).save(tmp_path / "七.jpg")
    Image.new("L", (300, 200), 255).save(tmp_path / "white.png")
    renderings.render_photo(np.zeros((28, 28), np.uint8), rng).save(tmp_path / "empty-page.jpg")
    Image.new("1", (8001, 8000)).save(tmp_path / "huge.png")
    (tmp_path / "text.png").write_text("seven")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "七.jpg").read_bytes()[:5000])
    causes = {
        "white.png": "looks blank",
        "empty-page.jpg": "looks blank",
        "huge.png": "has more than 64,000,000 pixels",
        "text.png": "is not an image",
        "cut.jpg": "cannot be read",
        "absent.png": "cannot be read",
    }
    outcome = run_python("-m", PREDICT, tuned_run.run_dir, *causes, "七.jpg", cwd=tmp_path)
    assert outcome.status == 1
    for line, (name, cause) in zip(outcome.err.splitlines(), causes.items(), strict=True):
        assert line.startswith(f"error: {name} {cause}")
    path, digit, confidence = outcome.out.split("\t")
    assert (path, digit) == ("七.jpg", "7") and 0.5 < float(confidence) <= 1


def test_directory_without_a_run_is_rejected(call, tmp_path):
    call(PREDICT, tmp_path, "digit.png").assert_error("no saved run")


def predict_image(call, run, path, image):
    image.save(path)
    return call(PREDICT, run.run_dir, path)


def test_numbers_are_read_row_by_row_with_the_lowest_confidence(call, tuned_run, mnist, tmp_path):
    rows = [mnist.test_images[:4], mnist.test_images[10:13]]
    renderings.render_number(rows, np.random.default_rng(0)).save(tmp_path / "page.jpg")
    outcome = call(PREDICT, tuned_run.run_dir, tmp_path / "page.jpg", "--save-inputs", tmp_path / "seen")
    _, number, confidence = outcome.out.split("\t")
    assert number == "7210 069"
    seen = np.array([Image.open(path) for path in (tmp_path / "seen").iterdir()]).reshape(7, 784)
    with checkpoints.load_run(tuned_run.run_dir) as (sess, _):
        probabilities = checkpoints.load_signature(tuned_run.run_dir).predict_probabilities(sess, seen / 255)
    assert float(confidence) == pytest.approx(probabilities.max(1).min(), abs=1e-4)


def draw_strokes(*strokes, size=(400, 300), dots=()):
    image = Image.new("L", size, 255)
    for points in strokes:
        ImageDraw.Draw(image).line(points, fill=0, width=8, joint="curve")
    for x, y in dots:
        ImageDraw.Draw(image).ellipse((x - 5, y - 5, x + 5, y + 5), fill=0)
    return image


ONE, SEVEN = [(100, 50), (100, 250)], [(200, 50), (320, 50), (250, 250)]


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (draw_strokes(ONE, SEVEN), "17"),
        (
            draw_strokes([(120, 50), (90, 160), (185, 160)], [(200, 50), (200, 250)]),
            "4",
        ),  # strokes that do not touch
        (draw_strokes([(150, 50), (270, 50)], [(266, 72), (200, 250)]), "7"),
        (draw_strokes(SEVEN, dots=[(150, 200), (350, 260), (40, 40)]), "7"),
    ],
)
def test_components_are_grouped_into_digits(call, tuned_run, tmp_path, image, expected):
    assert predict_image(call, tuned_run, tmp_path / "a.png", image).out.split("\t")[1] == expected


def test_ambiguous_segmentation_is_rejected(call, tuned_run, mnist, tmp_path):
    touching = renderings.render_number(
        [mnist.test_images[[3, 10]]], np.random.default_rng(0), gap=(-0.15, -0.15)
    )
    for image in (
        touching,
        draw_strokes(ONE, SEVEN, dots=[(170, 245)]),
        draw_strokes([(60, 150), (140, 150)], SEVEN),
    ):
        predict_image(call, tuned_run, tmp_path / "a.png", image).assert_error("cannot be told apart")


def test_noise_is_rejected(call, tuned_run, tmp_path):
    for side in (70, 110, 150, 190, 400):
        noise = np.random.default_rng(side).integers(256, size=(side, side), dtype=np.uint8)
        outcome = predict_image(call, tuned_run, tmp_path / "a.png", Image.fromarray(noise))
        outcome.assert_error(tmp_path / "a.png")
        assert outcome.out == ""


def test_stroke_that_fades_is_kept(call, tuned_run, tmp_path):
    zero = Image.new("L", (200, 200), 255)
    ImageDraw.Draw(zero).ellipse((60, 30, 140, 170), outline=180, width=6)
    ImageDraw.Draw(zero).arc((60, 30, 140, 170), 60, 260, fill=0, width=6)
    assert parse_digits(predict_image(call, tuned_run, tmp_path / "a.png", zero)) == [0]


def test_small_digit_in_a_large_image(call, tuned_run, mnist, tmp_path):
    page = Image.new("L", (4000, 3000), 255)
    page.paste(Image.fromarray(255 - mnist.test_images[0]).resize((22, 22)), (3100, 700))  # 16 pixels tall
    assert parse_digits(predict_image(call, tuned_run, tmp_path / "a.jpg", page)) == [7]


def test_directories_wildcards_and_odd_names(call, tuned_run, mnist, tmp_path):
    (directory := tmp_path / "scans [1]").mkdir()
    seven, two = renderings.write_images("paint.png", mnist.test_images[:2], directory)
    two.rename(directory / "a\tb\nc.png")
    (directory / "Thumbs.db").write_text("no image")
    for argument in (directory, directory / "*.png"):
        outcome = call(PREDICT, tuned_run.run_dir, argument)
        assert outcome.status == 0
        assert [line.split("\t")[:2] for line in outcome.out.splitlines()] == [
            [str(seven), "7"],
            [f"{directory}/a\\tb\\nc.png", "2"],
        ]
    call(PREDICT, tuned_run.run_dir, tmp_path).assert_error("contains no images")


def test_invalid_exif_and_corrupted_images(call, tuned_run, mnist, tmp_path):
    seven = renderings.render_photo(mnist.test_images[0], np.random.default_rng(0), (160, 120))
    exif = Image.Exif()
    exif.update({ExifTags.Base.Orientation: 3, ExifTags.Base.Make: "a camera"})
    make, resolution = b"\x01\x0f\x00\x02", b"\x01\x1a\x00\x02"  # text, where a fraction belongs
    assert make in exif.tobytes()
    seven.rotate(180).save(tmp_path / "odd.jpg", exif=exif.tobytes().replace(make, resolution))
    assert parse_digits(call(PREDICT, tuned_run.run_dir, tmp_path / "odd.jpg")) == [7]

    paths = []
    for suffix in {".avif", ".webp", ".png", ".gif"} & Image.registered_extensions().keys():
        seven.save(whole := tmp_path / f"whole{suffix}")
        for number in range(8):
            data = np.fromfile(whole, np.uint8)
            data[np.random.default_rng(number).integers(8, min(400, len(data)), size=4)] = 0
            paths.append(tmp_path / f"{number}{suffix}")
            data.tofile(paths[-1])
    outcome = call(PREDICT, tuned_run.run_dir, *paths)
    assert len((outcome.out + outcome.err).splitlines()) == len(paths) and "cannot be read" in outcome.err


def test_checkpoint_replaced_during_load(call, train, small_data, monkeypatch):
    run_dir = train("softmax --steps 100 --data-dir", small_data).run_dir
    restore = checkpoints._read_shapes

    def train_then_restore(*arguments):
        monkeypatch.setattr(checkpoints, "_read_shapes", restore)
        train("softmax --resume --steps 200", run_dir=run_dir)
        return restore(*arguments)

    monkeypatch.setattr(checkpoints, "_read_shapes", train_then_restore)
    outcome = call(PREDICT, run_dir, ROOT / "docs/seven.jpg")
    assert (outcome.err, parse_digits(outcome)) == ("", [7])


def test_mnist_form_images_reach_the_network_unchanged(call, tuned_run, tmp_path):
    pixels = np.zeros((28, 28), np.uint8)
    pixels[:, 4:24] = np.random.default_rng(0).integers(
        256, size=(28, 20)
    )  # like clothing, it fills the frame
    Image.fromarray(pixels).save(tmp_path / "shirt.png")
    assert call(PREDICT, tuned_run.run_dir, tmp_path / "shirt.png", "--save-inputs", tmp_path).status == 0
    np.testing.assert_array_equal(Image.open(tmp_path / "shirt-28x28.png"), pixels)


def test_relative_paths_are_read_while_the_checkpoint_is_restored(call, tuned_run, tmp_path, monkeypatch):
    restore = tf.train.Saver.restore

    def restore_slowly(*arguments):  # our Saver has changed the working directory here
        time.sleep(0.3)
        restore(*arguments)

    monkeypatch.setattr(tf.train.Saver, "restore", restore_slowly)
    monkeypatch.chdir(ROOT)
    outcome = call(PREDICT, tuned_run.run_dir, *["docs/seven.jpg"] * 40)
    assert outcome.err == "" and outcome.out.count("docs/seven.jpg\t7\t") == 40
