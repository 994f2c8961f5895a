"""`python cnn_wide_mnist.py` trains post 1's wide CNN in about 15 minutes, to about 0.992 on all test images.

The post reports 1.0 on the first 200. The network has 64 and 128 feature maps in place of 32 and 64, and a
summed loss. It is the post's cell In [23].
"""

from tf1_mnist.experiment import Run, experiment, stable_log  # before TensorFlow, to filter its start-up logs
import tensorflow.compat.v1 as tf

SETTINGS = {"steps": 20000, "batch_size": 50, "learning_rate": 1e-4, "loss": "logits", "conv": "fast"}
VARIANTS = {"default": SETTINGS | {"rounds": False}}


def weight_variable(shape: list[int], name: str | None = None) -> tf.Variable:
    return tf.Variable(tf.truncated_normal(shape, stddev=0.1), name=name)


def bias_variable(shape: list[int], name: str | None = None) -> tf.Variable:
    return tf.Variable(tf.constant(0.1, shape=shape), name=name)


def conv2d(x: tf.Tensor, W: tf.Tensor) -> tf.Tensor:
    return tf.nn.conv2d(x, W, strides=[1, 1, 1, 1], padding="SAME")


def max_pool_2x2(x: tf.Tensor) -> tf.Tensor:
    return tf.nn.max_pool(x, ksize=[1, 2, 2, 1], strides=[1, 2, 2, 1], padding="SAME")


@experiment(VARIANTS)
def main(run: Run) -> None:
    args, mnist = run.args, run.data  # input_data.read_data_sets("MNIST_data", one_hot=True)
    log = tf.log if args.loss == "naive" else stable_log  # tf.log gives NaN if a probability rounds to 0
    run.speed_up()  # sessions run a faster clone of each call
    sess = run.interactive_session()  # tf.InteractiveSession()

    x = tf.placeholder(tf.float32, [None, 784], name="x")  # pixels, 0 to 1
    y_ = tf.placeholder(tf.float32, [None, 10], name="y_")  # the true digit, one-hot
    with tf.name_scope("conv1"):
        W_conv1 = weight_variable([5, 5, 1, 64], "W_conv1")
        b_conv1 = bias_variable([64], "b_conv1")
        x_image = tf.reshape(x, [-1, 28, 28, 1])
        h_conv1 = tf.nn.relu(conv2d(x_image, W_conv1) + b_conv1)  # [batch, 28, 28, 64]
        h_pool1 = max_pool_2x2(h_conv1)  # [batch, 14, 14, 64]
    with tf.name_scope("conv2"):
        W_conv2 = weight_variable([5, 5, 64, 128], "W_conv2")
        b_conv2 = bias_variable([128], "b_conv2")
        h_conv2 = tf.nn.relu(conv2d(h_pool1, W_conv2) + b_conv2)  # [batch, 14, 14, 128]
        h_pool2 = max_pool_2x2(h_conv2)  # [batch, 7, 7, 128]
    with tf.name_scope("fc1"):
        W_fc1 = weight_variable([7 * 7 * 128, 1024], "W_fc1")
        b_fc1 = bias_variable([1024], "b_fc1")
        h_pool2_flat = tf.reshape(h_pool2, [-1, 7 * 7 * 128])
        h_fc1 = tf.nn.relu(tf.matmul(h_pool2_flat, W_fc1) + b_fc1)  # [batch, 1024]
    keep_prob = tf.placeholder(tf.float32, [], name="keep_prob")
    h_fc1_drop = tf.nn.dropout(h_fc1, keep_prob)
    with tf.name_scope("fc2"):
        W_fc2 = weight_variable([1024, 10], "W_fc2")
        b_fc2 = bias_variable([10], "b_fc2")
        y_conv = tf.nn.softmax(tf.matmul(h_fc1_drop, W_fc2) + b_fc2)  # [batch, 10], probabilities

    with tf.name_scope("loss"):
        cross_entropy = -tf.reduce_sum(y_ * log(y_conv))
    with tf.name_scope("train"):
        train_step = tf.train.AdamOptimizer(args.learning_rate).minimize(cross_entropy)
    with tf.name_scope("accuracy"):
        correct_prediction = tf.equal(tf.argmax(y_conv, 1), tf.argmax(y_, 1))
        accuracy = tf.reduce_mean(tf.cast(correct_prediction, tf.float32))
    sess.run(tf.global_variables_initializer())
    test_feed = {x: mnist.test.images, y_: mnist.test.labels, keep_prob: 1.0}
    run.start(sess, correct=correct_prediction, test_feed=test_feed)  # records curves and checkpoints

    def train() -> None:
        for i in run.steps(args.steps):  # range(20000), with saving and --resume
            batch = mnist.train.next_batch(args.batch_size)
            if i % 100 == 0:
                feed = test_feed | {x: batch[0], y_: batch[1]}  # so without dropout
                print(f"step {i}, training accuracy {accuracy.eval(feed_dict=feed):g}")
            train_step.run(feed_dict={x: batch[0], y_: batch[1], keep_prob: 0.5})

    def test(start: int, stop: int) -> None:
        feed = run.slice_test_feed(start, stop)  # mnist.test.images[start:stop], and so on
        print(f"test accuracy {run.eval(accuracy, feed):g}")  # accuracy.eval(feed)

    def replay_rounds() -> None:
        train()  # In [24]
        test(200, 400)
        train()  # In [25]
        test(400, 600)  # In [26]
        test(600, 800)  # In [28]
        test(800, 1000)  # In [29]

    train()
    test(0, 200)
    if args.rounds:
        replay_rounds()
    run.finish(sess)  # evaluates all of test_feed, stores the result, and draws the plots


if __name__ == "__main__":
    main()
