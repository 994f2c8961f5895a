"""`python softmax_mnist.py` trains post 1's softmax regression, to about 0.918. The post reports 0.9186.

"In [n]" is a cell of post 1's softmax part. Post 5 has the same model.
"""

from tf1_mnist.experiment import Choice, Run, experiment, stable_log  # first: it filters TensorFlow's logs
import tensorflow.compat.v1 as tf


@experiment(steps=1000, batch_size=100, learning_rate=0.5, loss=Choice("logits", "naive"))
def main(run: Run) -> None:
    args, mnist = run.args, run.data  # In [4]
    log = tf.log if args.loss == "naive" else stable_log  # tf.log gives NaN if a probability rounds to 0

    # An image is a row of 784 pixels, from 0 to 1. Each pixel has one weight for each digit.
    x = tf.placeholder(tf.float32, [None, 784])  # In [6]
    W = tf.Variable(tf.zeros([784, 10]))  # In [7]
    b = tf.Variable(tf.zeros([10]))

    # Softmax turns the ten weighted sums, the logits, into ten probabilities.
    y = tf.nn.softmax(tf.matmul(x, W) + b)  # In [8]: [batch, 10]

    # The loss is small when the true digit gets a high probability. Each step moves W and b to lower it.
    y_ = tf.placeholder(tf.float32, [None, 10])  # In [9]: the true digit, one-hot
    cross_entropy = tf.reduce_mean(-tf.reduce_sum(y_ * log(y), axis=1))  # In [10]
    train_step = tf.train.GradientDescentOptimizer(args.learning_rate).minimize(cross_entropy)  # In [11]

    # Nothing has been computed yet. A session runs the graph, and keeps the values of W and b.
    init = tf.global_variables_initializer()  # In [12]
    sess = run.session()  # In [13]: tf.Session()
    sess.run(init)

    # A prediction is correct if the most probable digit is the true one. run.start plots it and the loss.
    correct_prediction = tf.equal(tf.argmax(y, 1), tf.argmax(y_, 1))  # In [15]
    test_feed = {x: mnist.test.images, y_: mnist.test.labels}
    run.start(sess, loss=cross_entropy, correct=correct_prediction, test_feed=test_feed)

    for _ in run.steps(args.steps):  # In [14]: range(1000), with checkpoints
        batch_xs, batch_ys = mnist.train.next_batch(args.batch_size)
        sess.run(train_step, feed_dict={x: batch_xs, y_: batch_ys})

    accuracy = tf.reduce_mean(tf.cast(correct_prediction, tf.float32))  # In [16]
    print(sess.run(accuracy, feed_dict=test_feed))  # In [17]
    run.finish(sess)  # stores the model, its result and its plots


if __name__ == "__main__":
    main()
