"""Softmax regression on MNIST: posts 1 and 5 with gradient descent, post 3 with Adam.

"In [n]" is a cell of post 1's softmax part. Calls on `run` save, resume and report: no post has them.
"""

from tf1_mnist.experiment import Run, experiment  # before TensorFlow, so that it starts quietly
import tensorflow.compat.v1 as tf

VARIANTS = {
    "sgd": {"steps": 1000, "batch_size": 100, "learning_rate": 0.4, "loss": "logits"},  # posts 1 and 5
    "adam": {"steps": 10000, "batch_size": 64, "learning_rate": 1e-3, "loss": "logits"},  # post 3
}


@experiment(VARIANTS)
def main(run: Run) -> None:
    args, mnist = run.args, run.data  # In [4]
    post_3 = args.variant == "adam"
    if post_3:
        print("train {}, validation {}, test {} images".format(*(part.num_examples for part in mnist)))
        print(f"image shape {mnist.test.images[0].shape}, label shape {mnist.test.labels[0].shape}")

    x = tf.placeholder(tf.float32, [None, 784], name="x")  # In [6]: pixels, 0 to 1
    with tf.name_scope("softmax_regression"):  # In [7] and [8]
        W = tf.Variable(tf.zeros([784, 10]), name="W")
        b = tf.Variable(tf.zeros([10]), name="b")
        logits = tf.matmul(x, W) + b  # [batch, 10]: a score for each digit
        y = tf.nn.softmax(logits)  # [batch, 10]: a probability for each digit
    y_ = tf.placeholder(tf.float32, [None, 10], name="y_")  # In [9]: the true digit, one-hot

    with tf.name_scope("loss"):  # In [10]
        if args.loss == "naive":  # the posts' own: NaN as soon as one probability rounds to 0
            losses = -tf.reduce_sum(y_ * tf.log(y), axis=1)
        else:  # the same quantity, without taking the log of a rounded number
            losses = tf.nn.softmax_cross_entropy_with_logits(labels=y_, logits=logits)
        cross_entropy = tf.reduce_sum(losses) if post_3 else tf.reduce_mean(losses)
    with tf.name_scope("train"):  # In [11]
        if post_3:
            train_step = tf.train.AdamOptimizer(args.learning_rate).minimize(cross_entropy)
        else:
            train_step = tf.train.GradientDescentOptimizer(args.learning_rate).minimize(cross_entropy)
    with tf.name_scope("accuracy"):  # In [15] and [16]
        correct_prediction = tf.equal(tf.argmax(y, 1), tf.argmax(y_, 1))
        accuracy = tf.reduce_mean(tf.cast(correct_prediction, tf.float32))
    train_step = run.watch(train_step, losses, correct_prediction)  # for the learning curve

    sess = run.session()  # In [12] and [13]: a tf.Session
    sess.run(tf.global_variables_initializer())
    run.start(sess, x, logits)

    for i in run.steps(args.steps):  # In [14]: range(), with saving and --resume
        batch_xs, batch_ys = mnist.train.next_batch(args.batch_size)
        sess.run(train_step, feed_dict={x: batch_xs, y_: batch_ys})
        if post_3 and i % 1000 == 0:
            validation = sess.run(
                accuracy, feed_dict={x: mnist.validation.images, y_: mnist.validation.labels}
            )
            test = sess.run(accuracy, feed_dict={x: mnist.test.images, y_: mnist.test.labels})
            print(f"step {i}, validation accuracy {validation:.4f}, test accuracy {test:.4f}")
            run.note(validation_accuracy=validation, test_accuracy=test)

    print(sess.run(accuracy, feed_dict={x: mnist.test.images, y_: mnist.test.labels}))  # In [17]
    run.finish(sess)


if __name__ == "__main__":
    main()
