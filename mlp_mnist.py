"""`python mlp_mnist.py` trains post 4's MLP in half a minute, to about 0.957. The post reports 0.9565.

It has two hidden layers. It is saved in checkpoints, and restored in a second session.
A number such as 5.2 is a section of the post.
"""

from collections.abc import Callable

from tf1_mnist.experiment import Run, Saver, experiment, plot_images_labels_prediction  # before TensorFlow
import tensorflow.compat.v1 as tf

VARIANTS = {  # 5.3.2
    "default": {"epochs": 30, "batch_size": 100, "learning_rate": 1e-3, "init": "normal", "conv": "fast"}
}


def fcn_layer(  # 5.2: a fully connected layer
    output_dim: int,
    input_dim: int,
    inputs: tf.Tensor,
    activation: Callable | None = None,
    init: str = "normal",
) -> tf.Tensor:
    # The post's standard deviation of 1 is why the loss starts near 50 and the accuracy stops near 96%.
    # "scaled" is He initialization: each layer's outputs are about as large as its inputs.
    stddev = 1.0 if init == "normal" else (2 / input_dim) ** 0.5
    W = tf.Variable(tf.random_normal([input_dim, output_dim], stddev=stddev), name="W")
    b = tf.Variable(tf.random_normal([1, output_dim], stddev=stddev), name="b")
    XWb = tf.matmul(inputs, W) + b
    return XWb if activation is None else activation(XWb)


@experiment(VARIANTS)
def main(run: Run) -> None:
    args, mnist = run.args, run.data  # 5.1: input_data.read_data_sets("MNIST_data/", one_hot=True)
    run.speed_up()  # sessions run a faster clone of each call

    x = tf.placeholder(tf.float32, [None, 784], name="x")  # 5.2.1: pixels, 0 to 1
    with tf.name_scope("h1"):  # 5.2.2
        h1 = fcn_layer(output_dim=256, input_dim=784, inputs=x, activation=tf.nn.relu, init=args.init)
    with tf.name_scope("h2"):  # 5.2.3
        h2 = fcn_layer(output_dim=256, input_dim=256, inputs=h1, activation=tf.nn.relu, init=args.init)
    with tf.name_scope("pred"):  # 5.2.4: [batch, 10], a logit for each digit
        pred = fcn_layer(output_dim=10, input_dim=256, inputs=h2, activation=None, init=args.init)

    y = tf.placeholder(tf.float32, [None, 10], name="y")  # 5.3.1: the true digit, one-hot
    with tf.name_scope("loss"):
        loss_function = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(logits=pred, labels=y))
    total_batch = mnist.train.num_examples // args.batch_size  # 5.3.2
    save_step = 5
    ckpt_dir = run.folder / "ckpt_dir"  # "./ckpt_dir/"
    with tf.name_scope("train"):  # 5.3.3
        optimizer = tf.train.AdamOptimizer(args.learning_rate).minimize(loss_function)
    with tf.name_scope("accuracy"):  # 5.3.4
        correct_prediction = tf.equal(tf.argmax(y, 1), tf.argmax(pred, 1))
        accuracy = tf.reduce_mean(tf.cast(correct_prediction, tf.float32))

    saver = Saver()  # 5.3.5: tf.train.Saver(), for any directory. It keeps the newest five checkpoints.
    sess = run.session()  # tf.Session()
    sess.run(tf.global_variables_initializer())
    validation_feed = {x: mnist.validation.images, y: mnist.validation.labels}
    test_feed = {x: mnist.test.images, y: mnist.test.labels}
    run.start(sess, correct=correct_prediction, test_feed=test_feed)  # records curves and checkpoints

    for epoch in run.epochs(args.epochs, total_batch):  # range(train_epochs), with saving and --resume
        for _ in run.steps(total_batch):  # range(total_batch)
            xs, ys = mnist.train.next_batch(args.batch_size)
            sess.run(optimizer, feed_dict={x: xs, y: ys})

        loss, acc = sess.run([loss_function, accuracy], feed_dict=validation_feed)
        run.note(validation_loss=loss, validation_accuracy=acc)  # loss_list.append(loss), and so on
        print(f"Train Epoch: {epoch + 1:02d} Loss= {loss:.9f}  Accuracy= {acc:.4f}")
        if (epoch + 1) % save_step == 0:
            name = f"mnist_h256_h256_model_{epoch + 1:06d}.ckpt"
            saver.save(sess, ckpt_dir / name)
            print(f"{name} saved")

    print(f"Train Finished takes: {run.train_seconds:.2f}")  # time() - startTime
    saver.save(sess, ckpt_dir / "mnist_h256_h256_model.ckpt")
    print("Model saved!")
    sess.close()

    # 5.4.1. No initializer runs here, so a missing checkpoint is an error, not an accuracy of random weights.
    print("Starting another session for prediction")
    sess = run.session()  # tf.Session()
    ckpt = tf.train.get_checkpoint_state(ckpt_dir)
    saver.restore(sess, ckpt.model_checkpoint_path)
    print("Accuracy:", accuracy.eval(session=sess, feed_dict=test_feed))

    # 5.4.2
    prediction_result = sess.run(tf.argmax(pred, 1), feed_dict=test_feed)
    path = run.folder / "predictions.png"
    plot_images_labels_prediction(mnist.test.images, mnist.test.labels, prediction_result, 10, path=path)

    # 5.5
    count = 0
    for i, label in enumerate(mnist.test.labels[:500].argmax(axis=1)):
        if prediction_result[i] != label:
            print(f"i={i}   label= {label} predict= {prediction_result[i]}")
            count += 1
    print("count=", count)
    run.finish(sess)  # stores the result, and draws the plots


if __name__ == "__main__":
    main()
