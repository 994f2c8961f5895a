"""`python cnn_mnist.py` trains post 1's 32/64 CNN in about 6 minutes, to about 0.992 on all test images.

The post reports 0.995 on the first 200. "In [n]" is a cell of its CNN part.
`--variant logits` follows post 2, and `--variant elu` follows post 5.
"""

from collections.abc import Callable
from typing import NamedTuple

from tf1_mnist.experiment import Run, experiment, stable_log  # before TensorFlow, to filter its start-up logs
import tensorflow.compat.v1 as tf

SETTINGS = {"steps": 20000, "batch_size": 50, "learning_rate": 1e-4, "loss": "logits", "conv": "fast"}
VARIANTS = {"relu": SETTINGS | {"rounds": False}, "logits": SETTINGS, "elu": SETTINGS}


def weight_variable(shape: list[int], name: str | None = None) -> tf.Variable:  # In [3]
    return tf.Variable(tf.truncated_normal(shape, stddev=0.1), name=name)


def bias_variable(shape: list[int], name: str | None = None) -> tf.Variable:
    return tf.Variable(tf.constant(0.1, shape=shape), name=name)


def conv2d(x: tf.Tensor, W: tf.Tensor) -> tf.Tensor:  # In [4]
    return tf.nn.conv2d(x, W, strides=[1, 1, 1, 1], padding="SAME")


def max_pool_2x2(x: tf.Tensor) -> tf.Tensor:
    return tf.nn.max_pool(x, ksize=[1, 2, 2, 1], strides=[1, 2, 2, 1], padding="SAME")


@experiment(VARIANTS)
def main(run: Run) -> None:
    args, mnist = run.args, run.data  # In [1]: input_data.read_data_sets("MNIST_data", one_hot=True)
    post = POSTS[args.variant]  # what differs between the posts: see the end of this file
    bias, activation = post.bias, post.activation  # bias_variable and tf.nn.relu
    log = tf.log if args.loss == "naive" else stable_log  # tf.log gives NaN if a probability rounds to 0
    run.speed_up()  # sessions run a faster clone of each call
    sess = run.interactive_session()  # In [2]: tf.InteractiveSession()

    with tf.name_scope("conv1"):  # In [5]
        W_conv1 = weight_variable([5, 5, 1, 32], "W_conv1")
        b_conv1 = bias([32], "b_conv1")
    x = tf.placeholder(tf.float32, [None, 784], name="x")  # In [7]: pixels, 0 to 1
    y_ = tf.placeholder(tf.float32, [None, 10], name="y_")  # the true digit, one-hot
    with tf.name_scope("conv1/"):  # In [8] and [9]
        x_image = tf.reshape(x, [-1, 28, 28, 1])
        h_conv1 = activation(conv2d(x_image, W_conv1) + b_conv1)  # [batch, 28, 28, 32]
        h_pool1 = max_pool_2x2(h_conv1)  # [batch, 14, 14, 32]
    with tf.name_scope("conv2"):  # In [10]
        W_conv2 = weight_variable([5, 5, 32, 64], "W_conv2")
        b_conv2 = bias([64], "b_conv2")
        h_conv2 = activation(conv2d(h_pool1, W_conv2) + b_conv2)  # [batch, 14, 14, 64]
        h_pool2 = max_pool_2x2(h_conv2)  # [batch, 7, 7, 64]
    with tf.name_scope("fc1"):  # In [11]
        W_fc1 = weight_variable([7 * 7 * 64, 1024], "W_fc1")
        b_fc1 = bias([1024], "b_fc1")
        h_pool2_flat = tf.reshape(h_pool2, [-1, 7 * 7 * 64])
        h_fc1 = activation(tf.matmul(h_pool2_flat, W_fc1) + b_fc1)  # [batch, 1024]
    keep_prob = tf.placeholder(tf.float32, [], name="keep_prob")  # In [12]
    h_fc1_drop = tf.nn.dropout(h_fc1, keep_prob)
    with tf.name_scope("fc2"):  # In [13]
        W_fc2 = weight_variable([1024, 10], "W_fc2")
        b_fc2 = bias([10], "b_fc2")
        y_conv = tf.nn.softmax(tf.matmul(h_fc1_drop, W_fc2) + b_fc2)  # [batch, 10], probabilities

    with tf.name_scope("loss"):  # In [20]
        cross_entropy = tf.reduce_mean(-tf.reduce_sum(y_ * log(y_conv), axis=1))
        cross_entropy = post.replace_loss(cross_entropy, y_, y_conv, args.loss)  # post 1 keeps it
    with tf.name_scope("train"):
        optimizer = tf.train.AdamOptimizer(args.learning_rate)
        train_step = optimizer.minimize(cross_entropy)
    with tf.name_scope("accuracy"):
        correct_prediction = tf.equal(tf.argmax(y_conv, 1), tf.argmax(y_, 1))
        accuracy = tf.reduce_mean(tf.cast(correct_prediction, tf.float32))
    sess.run(tf.global_variables_initializer())
    test_feed = {x: mnist.test.images, y_: mnist.test.labels, keep_prob: 1.0}
    run.start(sess, correct=correct_prediction, test_feed=test_feed)  # records curves and checkpoints

    def train(train_step: tf.Operation) -> None:
        for i in run.steps(args.steps):  # range(20000), with saving and --resume
            batch = mnist.train.next_batch(args.batch_size)
            if i % 100 == 0:
                feed = test_feed | {x: batch[0], y_: batch[1]}  # so without dropout
                loss, train_accuracy = sess.run([cross_entropy, accuracy], feed_dict=feed)
                print(post.step_line.format(i=i, loss=loss, accuracy=train_accuracy))
            train_step.run(feed_dict={x: batch[0], y_: batch[1], keep_prob: 0.5})

    def test(start: int, stop: int) -> None:
        feed = run.slice_test_feed(start, stop)  # mnist.test.images[start:stop], and so on
        print(post.test_line.format(accuracy=run.eval(accuracy, feed)))  # accuracy.eval(feed), in batches

    def replay_rounds() -> None:
        summed_step = optimizer.minimize(-tf.reduce_sum(y_ * log(y_conv)))  # In [21]
        sess.run(tf.global_variables_initializer())
        train(summed_step)
        test(200, 400)
        train(summed_step)  # In [22]
        test(400, 1000)

    train(train_step)
    test(0, post.test_count)
    if getattr(args, "rounds", False):
        replay_rounds()
    run.finish(sess)  # evaluates all of test_feed, stores the result, and draws the plots


class Post(NamedTuple):
    """The defaults are post 1's."""

    bias: Callable = bias_variable
    activation: Callable = tf.nn.relu
    replace_loss: Callable = lambda cross_entropy, *_: cross_entropy
    step_line: str = "step {i}, training accuracy {accuracy:g}"
    test_line: str = "test accuracy {accuracy:g}"
    test_count: int = 200


def bias_var(shape: list[int], name: str | None = None) -> tf.Variable:  # post 2, section 3.2
    return tf.Variable(tf.random_normal(shape), name=name)


def build_post_2_loss(cross_entropy: tf.Tensor, y_: tf.Tensor, y_conv: tf.Tensor, loss: str) -> tf.Tensor:
    if loss == "naive" or y_conv.op.type != "Softmax":
        return cross_entropy
    logits = y_conv.op.inputs[0]  # the argument of tf.nn.softmax
    return tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(labels=y_, logits=logits))  # section 3.3


POSTS = {
    "relu": Post(),
    "logits": Post(
        bias=bias_var,
        replace_loss=build_post_2_loss,
        step_line="step: {i}  minibatch loss: {loss:.6f},training accuracy:{accuracy:.5f}",
        test_line="Testing accuracy: {accuracy:g}",
        test_count=500,
    ),
    "elu": Post(activation=tf.nn.elu, test_count=10000),
}

if __name__ == "__main__":
    main()
