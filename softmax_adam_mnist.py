"""`python softmax_adam_mnist.py` trains post 3's softmax regression, to about 0.927. The post reports 0.9275.

It differs from softmax_mnist.py by a summed loss, the Adam optimizer, and more steps.
`--loss naive --learning-rate 0.01` shows the collapse to 9.8% that the post describes.
"""

from tf1_mnist.experiment import Choice, Run, experiment, stable_log  # first: it filters TensorFlow's logs
import tensorflow.compat.v1 as tf


@experiment(steps=10000, batch_size=64, learning_rate=1e-3, loss=Choice("logits", "naive"))
def main(run: Run) -> None:
    args, mnist = run.args, run.data  # input_data.read_data_sets("MNIST_data/", one_hot=True)
    log = tf.log if args.loss == "naive" else stable_log  # tf.log gives NaN if a probability rounds to 0
    train, validation, test = mnist.train.num_examples, mnist.validation.num_examples, mnist.test.num_examples
    print(f"train {train}, validation {validation}, test {test} images")
    print(f"image shape {mnist.test.images[0].shape}, label shape {mnist.test.labels[0].shape}")

    NUM_STEPS = args.steps
    MINIBATCH_SIZE = args.batch_size

    # Each pixel has one weight for each digit. Softmax turns the ten weighted sums into probabilities.
    x = tf.placeholder(tf.float32, [None, 784])  # pixels, 0 to 1
    W = tf.Variable(tf.zeros([784, 10]))
    b = tf.Variable(tf.zeros([10]))
    y_labels = tf.placeholder(tf.float32, [None, 10])  # the true digit, one-hot
    y = tf.nn.softmax(tf.matmul(x, W) + b)  # [batch, 10]

    # The loss is summed over the batch. Adam scales each weight's step by the size of its recent gradients.
    cross_entropy = -tf.reduce_sum(y_labels * log(y))
    train_step = tf.train.AdamOptimizer(args.learning_rate).minimize(cross_entropy)

    # A prediction is correct if the most probable digit is the true one.
    correct_prediction = tf.equal(tf.argmax(y, 1), tf.argmax(y_labels, 1))
    accuracy = tf.reduce_mean(tf.cast(correct_prediction, tf.float32))
    validation_feed = {x: mnist.validation.images, y_labels: mnist.validation.labels}
    test_feed = {x: mnist.test.images, y_labels: mnist.test.labels}

    with run.session() as sess:  # tf.Session()
        sess.run(tf.global_variables_initializer())
        run.start(sess, loss=cross_entropy, correct=correct_prediction, test_feed=test_feed)

        for i in run.steps(NUM_STEPS):  # range(NUM_STEPS), with checkpoints
            batch_xs, batch_ys = mnist.train.next_batch(MINIBATCH_SIZE)
            sess.run(train_step, feed_dict={x: batch_xs, y_labels: batch_ys})
            if i % 1000 == 0:
                validation_accuracy = sess.run(accuracy, feed_dict=validation_feed)
                test_accuracy = sess.run(accuracy, feed_dict=test_feed)
                print(f"step {i}, validation accuracy {validation_accuracy:.4f}", end=", ")
                print(f"test accuracy {test_accuracy:.4f}")
                run.note(validation_accuracy=validation_accuracy, test_accuracy=test_accuracy)

        # The post prints the accuracy of step 9000 again here. We evaluate the final model.
        print(f"trained {NUM_STEPS} steps, final test accuracy {sess.run(accuracy, feed_dict=test_feed):.4f}")
        run.finish(sess)  # stores the model, its result and its plots


if __name__ == "__main__":
    main()
