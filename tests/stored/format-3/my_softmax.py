"""`python softmax_mnist.py` trains softmax regression in seconds, to about 0.918. Post 1 reports 0.9186.

"In [n]" is a cell of post 1's softmax part, which post 5 repeats. `--variant adam` follows post 3.
"""

from types import SimpleNamespace

from tf1_mnist.experiment import Run, experiment, stable_log  # before TensorFlow, to filter its start-up logs
import tensorflow.compat.v1 as tf

VARIANTS = {
    "sgd": {"steps": 1000, "batch_size": 100, "learning_rate": 0.4, "loss": "logits"},  # posts 1 and 5
    "adam": {"steps": 10000, "batch_size": 64, "learning_rate": 1e-3, "loss": "logits"},  # post 3
}


@experiment(VARIANTS)
def main(run: Run) -> None:
    args, mnist = run.args, run.data  # In [4]: input_data.read_data_sets("MNIST_data/", one_hot=True)
    post = POSTS[args.variant]  # what differs between the posts: see the end of this file
    log = tf.log if args.loss == "naive" else stable_log  # tf.log gives NaN if a probability rounds to 0
    run.speed_up()  # sessions run a faster clone of each call

    x = tf.placeholder(tf.float32, [None, 784], name="x")  # In [6]: pixels, 0 to 1
    with tf.name_scope("softmax_regression"):
        W = tf.Variable(tf.zeros([784, 10]), name="W")  # In [7]
        b = tf.Variable(tf.zeros([10]), name="b")
        y = tf.nn.softmax(tf.matmul(x, W) + b)  # In [8]: [batch, 10], a probability for each digit
    y_ = tf.placeholder(tf.float32, [None, 10], name="y_")  # In [9]: the true digit, one-hot
    with tf.name_scope("loss"):
        cross_entropy = post.reduce(-tf.reduce_sum(y_ * log(y), axis=1))  # In [10]: tf.reduce_mean
    with tf.name_scope("train"):
        train_step = post.Optimizer(args.learning_rate).minimize(cross_entropy)  # In [11]: gradient descent
    init = tf.global_variables_initializer()  # In [12]
    sess = run.session()  # In [13]: tf.Session()
    sess.run(init)

    with tf.name_scope("accuracy"):  # before the loop, so that the run can plot it during training
        correct_prediction = tf.equal(tf.argmax(y, 1), tf.argmax(y_, 1))  # In [15]
        accuracy = tf.reduce_mean(tf.cast(correct_prediction, tf.float32))  # In [16]
    test_feed = {x: mnist.test.images, y_: mnist.test.labels}
    validation_feed = {x: mnist.validation.images, y_: mnist.validation.labels}
    run.start(sess, correct=correct_prediction, test_feed=test_feed)  # records curves and checkpoints

    for i in run.steps(args.steps):  # In [14]: range(1000), with saving and --resume
        batch_xs, batch_ys = mnist.train.next_batch(args.batch_size)
        sess.run(train_step, feed_dict={x: batch_xs, y_: batch_ys})
        post.report(run, i, accuracy, validation_feed, test_feed)  # post 1 prints nothing here

    print(sess.run(accuracy, feed_dict=test_feed))  # In [17]
    run.finish(sess)  # stores the result, and draws the plots


def report_post_3(run: Run, i: int, accuracy: tf.Tensor, validation_feed: dict, test_feed: dict) -> None:
    if i == 0:
        print("train {}, validation {}, test {} images".format(*(split.num_examples for split in run.data)))
        print(f"image shape {run.data.test.images[0].shape}, label shape {run.data.test.labels[0].shape}")
    if i % 1000 == 0:
        validation, test = run.eval(accuracy, validation_feed), run.eval(accuracy, test_feed)
        print(f"step {i}, validation accuracy {validation:.4f}, test accuracy {test:.4f}")
        run.note(validation_accuracy=validation, test_accuracy=test)  # stores them in result.json


POSTS = {
    "sgd": SimpleNamespace(
        reduce=tf.reduce_mean,
        Optimizer=tf.train.GradientDescentOptimizer,
        report=lambda *_: None,
    ),
    "adam": SimpleNamespace(
        reduce=tf.reduce_sum,
        Optimizer=tf.train.AdamOptimizer,
        report=report_post_3,
    ),
}

if __name__ == "__main__":
    main()
