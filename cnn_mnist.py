"""`python cnn_mnist.py` trains post 1's 32/64 CNN, to about 0.992 on all test images.

The post reports 0.995 on the first 200. "In [n]" is a cell of its CNN part.
"""

from tf1_mnist.experiment import Choice, Run, experiment, stable_log  # first: it filters TensorFlow's logs
import tensorflow.compat.v1 as tf


# Random weights make the units differ. A small positive bias keeps each ReLU active at the start.
def weight_variable(shape: list[int]) -> tf.Variable:  # In [3]
    initial = tf.truncated_normal(shape, stddev=0.1)
    return tf.Variable(initial)


def bias_variable(shape: list[int]) -> tf.Variable:
    initial = tf.constant(0.1, shape=shape)
    return tf.Variable(initial)


# SAME padding keeps the size of a feature map. Pooling keeps the largest value of each 2x2 window.
def conv2d(x: tf.Tensor, W: tf.Tensor) -> tf.Tensor:  # In [4]
    return tf.nn.conv2d(x, W, strides=[1, 1, 1, 1], padding="SAME")


def max_pool_2x2(x: tf.Tensor) -> tf.Tensor:
    return tf.nn.max_pool(x, ksize=[1, 2, 2, 1], strides=[1, 2, 2, 1], padding="SAME")


@experiment(
    steps=20000,
    batch_size=50,
    learning_rate=1e-4,
    loss=Choice("logits", "naive"),
    conv=Choice("fast", "direct"),
    rounds=False,
)
def main(run: Run) -> None:
    args, mnist = run.args, run.data  # In [1]
    log = tf.log if args.loss == "naive" else stable_log  # tf.log gives NaN if a probability rounds to 0
    run.speed_up()  # the same values, faster on a CPU
    sess = run.interactive_session()  # In [2]: tf.InteractiveSession()

    # The first convolution slides 32 kernels of 5x5 pixels over the image. Each makes one feature map.
    W_conv1 = weight_variable([5, 5, 1, 32])  # In [5]
    b_conv1 = bias_variable([32])
    x = tf.placeholder(tf.float32, shape=[None, 784])  # In [7]: pixels, 0 to 1
    y_ = tf.placeholder(tf.float32, shape=[None, 10])  # the true digit, one-hot
    x_image = tf.reshape(x, [-1, 28, 28, 1])  # In [8]: [batch, height, width, channel]
    h_conv1 = tf.nn.relu(conv2d(x_image, W_conv1) + b_conv1)  # In [9]: [batch, 28, 28, 32]
    h_pool1 = max_pool_2x2(h_conv1)  # [batch, 14, 14, 32]

    # The second convolution combines those 32 feature maps into 64, which detect larger patterns.
    W_conv2 = weight_variable([5, 5, 32, 64])  # In [10]
    b_conv2 = bias_variable([64])
    h_conv2 = tf.nn.relu(conv2d(h_pool1, W_conv2) + b_conv2)  # [batch, 14, 14, 64]
    h_pool2 = max_pool_2x2(h_conv2)  # [batch, 7, 7, 64]

    # A fully connected layer sees the whole image. It has almost all of the network's weights.
    W_fc1 = weight_variable([7 * 7 * 64, 1024])  # In [11]
    b_fc1 = bias_variable([1024])
    h_pool2_flat = tf.reshape(h_pool2, [-1, 7 * 7 * 64])
    h_fc1 = tf.nn.relu(tf.matmul(h_pool2_flat, W_fc1) + b_fc1)  # [batch, 1024]

    # Dropout sets random units to 0 during training, against overfitting. Feeding 1.0 turns it off.
    keep_prob = tf.placeholder(tf.float32)  # In [12]
    h_fc1_drop = tf.nn.dropout(h_fc1, keep_prob)

    # The output layer gives a probability for each digit.
    W_fc2 = weight_variable([1024, 10])  # In [13]
    b_fc2 = bias_variable([10])
    y_conv = tf.nn.softmax(tf.matmul(h_fc1_drop, W_fc2) + b_fc2)  # [batch, 10]

    # The loss is small when the true digit gets a high probability.
    cross_entropy = tf.reduce_mean(-tf.reduce_sum(y_ * log(y_conv), axis=1))  # In [20]
    train_step = tf.train.AdamOptimizer(args.learning_rate).minimize(cross_entropy)
    correct_prediction = tf.equal(tf.argmax(y_conv, 1), tf.argmax(y_, 1))
    accuracy = tf.reduce_mean(tf.cast(correct_prediction, tf.float32))
    sess.run(tf.global_variables_initializer())
    test_feed = {x: mnist.test.images, y_: mnist.test.labels, keep_prob: 1.0}
    run.start(sess, loss=cross_entropy, correct=correct_prediction, test_feed=test_feed)

    def train(train_step: tf.Operation) -> None:
        for i in run.steps(args.steps):  # range(20000), with checkpoints
            batch = mnist.train.next_batch(args.batch_size)
            if i % 100 == 0:
                train_accuracy = accuracy.eval(feed_dict={x: batch[0], y_: batch[1], keep_prob: 1.0})
                print(f"step {i}, training accuracy {train_accuracy:g}")
            train_step.run(feed_dict={x: batch[0], y_: batch[1], keep_prob: 0.5})

    train(train_step)
    print(f"test accuracy {accuracy.eval(feed_dict=run.slice_test_feed(0, 200)):g}")  # test.images[0:200]

    # The post then starts again with a summed loss, and trains twice more.
    if args.rounds:
        cross_entropy = -tf.reduce_sum(y_ * log(y_conv))  # In [21]
        train_step = tf.train.AdamOptimizer(args.learning_rate).minimize(cross_entropy)
        sess.run(tf.global_variables_initializer())
        train(train_step)
        print(f"test accuracy {run.eval(accuracy, run.slice_test_feed(200, 400)):g}")
        train(train_step)  # In [22]
        print(f"test accuracy {run.eval(accuracy, run.slice_test_feed(400, 1000)):g}")

    run.finish(sess)  # evaluates all test images; stores the model, its result and its plots


if __name__ == "__main__":
    main()
