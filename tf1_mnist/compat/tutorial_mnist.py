"""Stands in for `tensorflow.examples.tutorials.mnist.mnist`, with its names and signatures."""

from tf1_mnist.import_tf import tf

NUM_CLASSES, IMAGE_SIZE, IMAGE_PIXELS = 10, 28, 784


def inference(images: tf.Tensor, hidden1_units: int, hidden2_units: int) -> tf.Tensor:
    hidden1 = tf.nn.relu(_build_dense_layer("hidden1", images, IMAGE_PIXELS, hidden1_units))
    hidden2 = tf.nn.relu(_build_dense_layer("hidden2", hidden1, hidden1_units, hidden2_units))
    return _build_dense_layer("softmax_linear", hidden2, hidden2_units, NUM_CLASSES)


def loss(logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    return tf.losses.sparse_softmax_cross_entropy(tf.cast(labels, tf.int64), logits)


def training(loss: tf.Tensor, learning_rate: float) -> tf.Operation:
    tf.summary.scalar("loss", loss)
    step_counter = tf.Variable(0, trainable=False, name="global_step")
    return tf.train.GradientDescentOptimizer(learning_rate).minimize(loss, step_counter)


def evaluation(logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """The number of correct predictions."""
    return tf.count_nonzero(tf.nn.in_top_k(logits, labels, 1), dtype=tf.int32)


def _build_dense_layer(scope: str, x: tf.Tensor, input_count: int, output_count: int) -> tf.Tensor:
    with tf.name_scope(scope):
        initial = tf.truncated_normal([input_count, output_count], stddev=input_count**-0.5)
        return tf.matmul(x, tf.Variable(initial, name="weights")) + tf.Variable(
            tf.zeros([output_count]), name="biases"
        )
