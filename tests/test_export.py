import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from helpers import compute_stored_probabilities, run_python

from tf1_mnist import export

pytestmark = pytest.mark.filterwarnings("ignore:.*tf.lite.Interpreter")


@pytest.mark.oldest
def test_export_has_no_dropout_and_gives_the_checkpoints_outputs(train, call, tiny_data, mnist, tmp_path):
    run_dir, output_dir = train("cnn --steps 1 --data-dir", tiny_data).run_dir, tmp_path / "导出 [1]"
    outcome = run_python("-m", "tf1_mnist.export", run_dir, output_dir, cwd=tmp_path)
    assert (outcome.status, outcome.err, len(outcome.out.splitlines())) == (0, "", 2)
    assert b"RandomUniform" not in (output_dir / "saved_model/saved_model.pb").read_bytes()
    images = mnist.train_images[:3].reshape(3, 784) / np.float32(255)
    runner = tf.lite.Interpreter(
        model_content=(output_dir / "model.tflite").read_bytes()
    ).get_signature_runner()
    expected = compute_stored_probabilities(run_dir, images)
    np.testing.assert_allclose(runner(images=images)["output"], expected, atol=1e-4)
    call("tf1_mnist.export", run_dir, output_dir).assert_error("exists")


def test_model_that_differs_from_the_checkpoint_is_not_written(train, call, tiny_data, tmp_path, monkeypatch):
    run_dir, freeze_graph = train("softmax --data-dir", tiny_data).run_dir, export._freeze_graph

    def freeze_other_weights(sess, signature):
        sess.run(tf.variables_initializer(tf.trainable_variables()[:1]))
        return freeze_graph(sess, signature)

    monkeypatch.setattr(export, "_freeze_graph", freeze_other_weights)
    call("tf1_mnist.export", run_dir, tmp_path / "out").assert_error("differs from the checkpoint")
    assert not (tmp_path / "out").exists()
