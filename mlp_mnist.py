"""`python mlp_mnist.py` trains post 4's MLP, to about 0.957. The post reports 0.9565.

It has two hidden layers. It is saved in checkpoints, and restored in a second session.
A number such as 5.2 is a section of the post.
"""

from collections.abc import Callable

from tf1_mnist.experiment import Choice, Run, Saver, experiment, plot_images_labels_prediction
import tensorflow.compat.v1 as tf  # after the package, which filters TensorFlow's logs


# In a fully connected layer, each output is a weighted sum of all the inputs.
def fcn_layer(  # 5.2
    output_dim: int,
    input_dim: int,
    inputs: tf.Tensor,
    activation: Callable | None = None,
    init: str = "normal",
) -> tf.Tensor:
    # The post's standard deviation of 1 is why the loss starts near 50 and the accuracy stops near 96%.
    # "scaled" is He initialization: each layer's outputs are about as large as its inputs.
    stddev = 1.0 if init == "normal" else (2 / input_dim) ** 0.5
    W = tf.Variable(tf.random_normal([input_dim, output_dim], stddev=stddev))
    b = tf.Variable(tf.random_normal([1, output_dim], stddev=stddev))
    XWb = tf.matmul(inputs, W) + b
    return XWb if activation is None else activation(XWb)


@experiment(
    epochs=30,
    batch_size=100,
    learning_rate=1e-3,
    init=Choice("normal", "scaled"),
    conv=Choice("fast", "direct"),
)
def main(run: Run) -> None:
    args, mnist = run.args, run.data  # 5.1
    run.speed_up()  # the same values, faster on a CPU

    # 5.2.1 to 5.2.4: 784 pixels, two hidden layers of 256 units, and a logit for each digit.
    # Without ReLU between them, the three layers would equal a single linear one.
    x = tf.placeholder(tf.float32, [None, 784])
    h1 = fcn_layer(output_dim=256, input_dim=784, inputs=x, activation=tf.nn.relu, init=args.init)
    h2 = fcn_layer(output_dim=256, input_dim=256, inputs=h1, activation=tf.nn.relu, init=args.init)
    pred = fcn_layer(output_dim=10, input_dim=256, inputs=h2, activation=None, init=args.init)

    # 5.3.1: one op computes the softmax and the cross-entropy, so it never takes the log of 0.
    y = tf.placeholder(tf.float32, [None, 10])  # the true digit, one-hot
    loss_function = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(logits=pred, labels=y))

    # 5.3.2: an epoch is one pass over the training images.
    train_epochs = args.epochs
    total_batch = mnist.train.num_examples // args.batch_size
    display_step = 1
    save_step = 5
    ckpt_dir = run.folder / "ckpt_dir"  # in the run directory

    # 5.3.3 and 5.3.4: Adam minimizes the loss. The accuracy is only reported.
    optimizer = tf.train.AdamOptimizer(args.learning_rate).minimize(loss_function)
    correct_prediction = tf.equal(tf.argmax(y, 1), tf.argmax(pred, 1))
    accuracy = tf.reduce_mean(tf.cast(correct_prediction, tf.float32))

    # 5.3.5: train, and evaluate on the validation set after each epoch. A saver keeps five checkpoints.
    saver = Saver()  # tf.train.Saver(), for a directory with any name
    sess = run.session()  # tf.Session()
    sess.run(tf.global_variables_initializer())
    validation_feed = {x: mnist.validation.images, y: mnist.validation.labels}
    test_feed = {x: mnist.test.images, y: mnist.test.labels}
    run.start(sess, loss=loss_function, correct=correct_prediction, test_feed=test_feed)

    for epoch in run.epochs(train_epochs, total_batch):  # range(train_epochs), with checkpoints
        for _ in run.steps(total_batch):  # range(total_batch)
            xs, ys = mnist.train.next_batch(args.batch_size)
            sess.run(optimizer, feed_dict={x: xs, y: ys})

        loss, acc = sess.run([loss_function, accuracy], feed_dict=validation_feed)
        run.note(validation_loss=loss, validation_accuracy=acc)  # loss_list.append(loss), and so on
        if (epoch + 1) % display_step == 0:
            print(f"Train Epoch: {epoch + 1:02d} Loss= {loss:.9f}  Accuracy= {acc:.4f}")
        if (epoch + 1) % save_step == 0:
            name = f"mnist_h256_h256_model_{epoch + 1:06d}.ckpt"
            saver.save(sess, ckpt_dir / name)
            print(f"{name} saved")

    print(f"Train Finished takes: {run.train_seconds:.2f}")  # time() - startTime
    saver.save(sess, ckpt_dir / "mnist_h256_h256_model.ckpt")
    print("Model saved!")
    sess.close()

    # 5.4.1: a new session has no values. It gets them from the newest checkpoint.
    # No initializer runs here, so a missing checkpoint is an error, not an accuracy of random weights.
    print("Starting another session for prediction")
    sess = run.session()
    ckpt = tf.train.get_checkpoint_state(ckpt_dir)
    saver.restore(sess, ckpt.model_checkpoint_path)
    print("Accuracy:", accuracy.eval(session=sess, feed_dict=test_feed))

    # 5.4.2: draw ten test images, from index 10, with their labels and predictions.
    prediction_result = sess.run(tf.argmax(pred, 1), feed_dict=test_feed)
    path = run.folder / "predictions.png"
    plot_images_labels_prediction(mnist.test.images, mnist.test.labels, prediction_result, 10, path=path)

    # 5.5: list the mistakes among the first 500 test images.
    count = 0
    for i, label in enumerate(mnist.test.labels[:500].argmax(axis=1)):
        if prediction_result[i] != label:
            print(f"i={i}   label= {label} predict= {prediction_result[i]}")
            count += 1
    print("count=", count)
    run.finish(sess)  # stores the model, its result and its plots


if __name__ == "__main__":
    main()
