"""`python cnn_logits_mnist.py` trains post 2's CNN, to about 0.992 on all test images.

The post reports 0.994 on the first 500. A number such as 3.2 is a section of the post.
It differs from cnn_mnist.py by random biases, and by a loss that is computed from the logits.
"""

from tf1_mnist.experiment import Choice, Run, experiment  # first: it filters TensorFlow's logs
import tensorflow.compat.v1 as tf


# Random weights make the units differ. The biases are random too, with standard deviation 1.
def weight_var(shape: list[int]) -> tf.Variable:  # 3.2
    return tf.Variable(tf.truncated_normal(shape, stddev=0.1))


def bias_var(shape: list[int]) -> tf.Variable:
    return tf.Variable(tf.random_normal(shape))


# SAME padding keeps the size of a feature map. Pooling keeps the largest value of each 2x2 window.
def conv2d(x: tf.Tensor, W: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    x = tf.nn.conv2d(x, W, strides=[1, 1, 1, 1], padding="SAME")
    return tf.nn.bias_add(x, b)


def max_pool(x: tf.Tensor) -> tf.Tensor:
    return tf.nn.max_pool(x, ksize=[1, 2, 2, 1], strides=[1, 2, 2, 1], padding="SAME")


def cnn(x: tf.Tensor, keep_prob: tf.Tensor) -> tf.Tensor:
    x = tf.reshape(x, [-1, 28, 28, 1])  # [batch, height, width, channel]

    # The first convolution slides 32 kernels of 5x5 pixels over the image. Each makes one feature map.
    w_conv1 = weight_var([5, 5, 1, 32])
    b_conv1 = bias_var([32])
    h_conv1 = tf.nn.relu(conv2d(x, w_conv1, b_conv1))  # [batch, 28, 28, 32]
    h_pool1 = max_pool(h_conv1)  # [batch, 14, 14, 32]

    # The second convolution combines those 32 feature maps into 64, which detect larger patterns.
    w_conv2 = weight_var([5, 5, 32, 64])
    b_conv2 = bias_var([64])
    h_conv2 = tf.nn.relu(conv2d(h_pool1, w_conv2, b_conv2))  # [batch, 14, 14, 64]
    h_pool2 = max_pool(h_conv2)  # [batch, 7, 7, 64]

    # A fully connected layer sees the whole image. It has almost all of the network's weights.
    w_fc1 = weight_var([7 * 7 * 64, 1024])
    b_fc1 = bias_var([1024])
    h_pool2_flat = tf.reshape(h_pool2, [-1, 7 * 7 * 64])
    h_fc1 = tf.nn.relu(tf.matmul(h_pool2_flat, w_fc1) + b_fc1)  # [batch, 1024]

    # Dropout sets random units to 0 during training, against overfitting. Feeding 1.0 turns it off.
    h_fc1_drop = tf.nn.dropout(h_fc1, keep_prob)

    # The output layer gives a logit for each digit: a score that softmax has not yet made a probability.
    w_fc2 = weight_var([1024, 10])
    b_fc2 = bias_var([10])
    logit = tf.matmul(h_fc1_drop, w_fc2) + b_fc2  # [batch, 10]
    return logit


@experiment(steps=20000, batch_size=50, learning_rate=1e-4, conv=Choice("fast", "direct"))
def main(run: Run) -> None:
    args, mnist = run.args, run.data  # input_data.read_data_sets("MNIST_data/", one_hot=True)
    run.speed_up()  # the same values, faster on a CPU
    sess = run.interactive_session()  # tf.InteractiveSession()

    # The hyperparameters. drop_out is the probability that a unit is kept.
    learning_rate = args.learning_rate
    batch_size = args.batch_size
    step = args.steps
    display_step = 100
    drop_out = 0.5

    x = tf.placeholder(tf.float32, [None, 784])  # 3.1: pixels, 0 to 1
    y = tf.placeholder(tf.float32, [None, 10])  # the true digit, one-hot
    keep_prob = tf.placeholder(tf.float32)
    pred = cnn(x, keep_prob)  # 3.2

    # 3.3: one op computes the softmax and the cross-entropy, so it never takes the log of 0.
    cross_entropy = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(labels=y, logits=pred))
    optimizer = tf.train.AdamOptimizer(learning_rate).minimize(cross_entropy)

    # 3.4: the largest logit is also the largest probability, so a prediction needs no softmax.
    correct_pred = tf.equal(tf.argmax(pred, 1), tf.argmax(y, 1))
    accuracy = tf.reduce_mean(tf.cast(correct_pred, tf.float32))

    sess.run(tf.global_variables_initializer())  # 4.1
    test_feed = {x: mnist.test.images, y: mnist.test.labels, keep_prob: 1.0}
    run.start(sess, loss=cross_entropy, correct=correct_pred, test_feed=test_feed)

    for i in run.steps(step):  # 4.2: range(step), with checkpoints
        batch = mnist.train.next_batch(batch_size)
        if i % display_step == 0:
            feed = {x: batch[0], y: batch[1], keep_prob: 1.0}
            loss, acc = sess.run([cross_entropy, accuracy], feed_dict=feed)
            print(f"step: {i}  minibatch loss: {loss:.6f},training accuracy:{acc:.5f}")
        optimizer.run(feed_dict={x: batch[0], y: batch[1], keep_prob: drop_out})

    print("Testing accuracy:", sess.run(accuracy, feed_dict=run.slice_test_feed(0, 500)))  # 4.3: images[:500]
    run.finish(sess)  # evaluates all test images; stores the model, its result and its plots


if __name__ == "__main__":
    main()
