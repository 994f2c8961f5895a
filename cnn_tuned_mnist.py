"""`python cnn_tuned_mnist.py` trains the 32/64 CNN for a short time, to about 0.996. It is in no post.

Compared with cnn_mnist.py, it has no dropout and smaller initial weights. It adds data augmentation,
hard-example sampling, label smoothing, and a learning rate with linear warmup and decay.
The hyperparameters were chosen on the validation set.
"""

from collections.abc import Callable

import numpy as np

from tf1_mnist.experiment import Choice, Run, experiment  # first: it filters TensorFlow's logs
from tf1_mnist.datasets.augment import Distortion
import tensorflow.compat.v1 as tf

WARMUP_FRACTION = 0.1  # of the steps: Adam's first moment estimates are too noisy for large steps
DECAY_FRACTION = 0.6  # of the steps: a decay to zero lets the weights converge
BETA1, BETA2 = 0.8, 0.99  # lower than Adam's defaults, to suit a short run
LABEL_SMOOTHING = 0.1  # limits the confidence on digits that are already correct
# Hard-example sampling: an image's sampling weight follows its last loss.
INITIAL_SAMPLING_WEIGHT = 10.0  # nearly every image is sampled once before any is sampled twice
MIN_SAMPLING_WEIGHT, MAX_SAMPLING_WEIGHT = 0.01, 0.5  # no image is dropped, and no mislabelled one dominates


# With the posts' 0.1, the initial logits are so large that a short run is spent on shrinking them.
def weight_variable(shape: list[int]) -> tf.Variable:
    return tf.Variable(tf.truncated_normal(shape, stddev=0.045))


def bias_variable(shape: list[int]) -> tf.Variable:
    return tf.Variable(tf.zeros(shape))  # the posts' 0.1 would dominate these smaller weights


# SAME padding keeps the size of a feature map. Pooling keeps the largest value of each 2x2 window.
def conv2d(x: tf.Tensor, W: tf.Tensor) -> tf.Tensor:
    return tf.nn.conv2d(x, W, strides=[1, 1, 1, 1], padding="SAME")


def max_pool_2x2(x: tf.Tensor) -> tf.Tensor:
    return tf.nn.max_pool(x, ksize=[1, 2, 2, 1], strides=[1, 2, 2, 1], padding="SAME")


def get_learning_rate_factor(step: int, step_count: int) -> float:
    """Linear warmup, a constant phase, then linear decay to zero."""
    progress = (step + 0.5) / step_count
    return min(progress / WARMUP_FRACTION, 1, (1 - progress) / DECAY_FRACTION)


def sample_indices(get_weights: Callable, size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` of `size` indices, weighted and without replacement. Rejection sampling reads few weights."""
    accepted: list[int] = []
    while len(set(accepted)) < count:
        candidates = rng.integers(size, size=200 * count)
        thresholds = rng.uniform(0, INITIAL_SAMPLING_WEIGHT, len(candidates))
        accepted += candidates[thresholds < get_weights(candidates)].tolist()
    return np.array(list(dict.fromkeys(accepted))[:count])


@experiment(
    steps=1600,
    batch_size=100,  # less gradient noise, and half as many Adam updates per image
    learning_rate=2e-3,  # the peak: 20 times the posts', made safe by the warmup
    turn=10,  # the limits of the data augmentation: rotation, in degrees
    zoom=0.1,  # scaling, as a fraction of each axis
    shear=0.1,
    shift=1.5,  # translation, in pixels
    conv=Choice("fast", "direct"),
    extendable=False,  # the learning rate ends at zero, so --resume cannot add steps
)
def main(run: Run) -> None:
    args, mnist = run.args, run.data
    run.speed_up()  # the same values, faster on a CPU
    sess = run.interactive_session()  # tf.InteractiveSession()
    x = tf.placeholder(tf.float32, [None, 784])  # pixels, 0 to 1
    y_ = tf.placeholder(tf.float32, [None, 10])  # the true digit, one-hot
    x_image = tf.reshape(x, [-1, 28, 28, 1])  # [batch, height, width, channel]

    # The first convolution slides 32 kernels of 5x5 pixels over the image. Each makes one feature map.
    W_conv1 = weight_variable([5, 5, 1, 32])
    b_conv1 = bias_variable([32])
    h_conv1 = tf.nn.relu(conv2d(x_image, W_conv1) + b_conv1)  # [batch, 28, 28, 32]
    h_pool1 = max_pool_2x2(h_conv1)  # [batch, 14, 14, 32]

    # The second convolution combines those 32 feature maps into 64, which detect larger patterns.
    W_conv2 = weight_variable([5, 5, 32, 64])
    b_conv2 = bias_variable([64])
    h_conv2 = tf.nn.relu(conv2d(h_pool1, W_conv2) + b_conv2)  # [batch, 14, 14, 64]
    h_pool2 = max_pool_2x2(h_conv2)  # [batch, 7, 7, 64]

    # A fully connected layer sees the whole image. It has almost all of the network's weights.
    W_fc1 = weight_variable([7 * 7 * 64, 1024])
    b_fc1 = bias_variable([1024])
    h_pool2_flat = tf.reshape(h_pool2, [-1, 7 * 7 * 64])
    h_fc1 = tf.nn.relu(tf.matmul(h_pool2_flat, W_fc1) + b_fc1)  # [batch, 1024]

    # The output layer gives a logit for each digit. In so few epochs, dropout would only slow the learning.
    W_fc2 = weight_variable([1024, 10])
    b_fc2 = bias_variable([10])
    logits = tf.matmul(h_fc1, W_fc2) + b_fc2  # [batch, 10]

    # Label smoothing gives each wrong digit a small target probability. The learning rate is fed.
    smoothed = y_ * (1 - LABEL_SMOOTHING) + LABEL_SMOOTHING / 10
    losses = tf.nn.softmax_cross_entropy_with_logits(labels=smoothed, logits=logits)  # [batch]
    cross_entropy = tf.reduce_mean(losses)
    learning_rate = tf.placeholder(tf.float32)
    adam_step = tf.train.AdamOptimizer(learning_rate, BETA1, BETA2).minimize(cross_entropy)

    # Each step also updates its images' sampling weights. They are a variable, so a checkpoint has them.
    initial_weights = tf.fill([mnist.train.num_examples], INITIAL_SAMPLING_WEIGHT)
    sampling_weights = tf.Variable(initial_weights, trainable=False)
    indices = tf.placeholder(tf.int64, [None])  # into the training set
    indexed_weights = tf.gather(sampling_weights, indices)
    new_weights = tf.minimum(MIN_SAMPLING_WEIGHT + losses - tf.reduce_min(losses), MAX_SAMPLING_WEIGHT)
    train_step = tf.group(adam_step, tf.scatter_update(sampling_weights, indices, new_weights))

    # Data augmentation moves each training image by a random affine transform.
    distort = Distortion(args.seed, turn=args.turn, zoom=args.zoom, shear=args.shear, shift=args.shift)

    correct_prediction = tf.equal(tf.argmax(logits, 1), tf.argmax(y_, 1))
    accuracy = tf.reduce_mean(tf.cast(correct_prediction, tf.float32))
    sess.run(tf.global_variables_initializer())
    test_feed = {x: mnist.test.images, y_: mnist.test.labels}
    run.start(sess, loss=cross_entropy, correct=correct_prediction, test_feed=test_feed)
    print("This experiment is in no post. It trains most on hard images, so its training accuracy is low.")

    def get_weights(candidates: np.ndarray) -> np.ndarray:
        return indexed_weights.eval(feed_dict={indices: candidates})

    for i in run.steps(args.steps):  # range(1600), with checkpoints
        rng = np.random.default_rng([args.seed, i, 1])  # a resumed run samples the same batch
        batch_indices = sample_indices(get_weights, mnist.train.num_examples, args.batch_size, rng)
        images, labels = mnist.train.take(batch_indices)
        images = distort(sess, images, i)
        if i % 100 == 0:
            print(f"step {i}, training accuracy {accuracy.eval(feed_dict={x: images, y_: labels}):g}")
        rate = args.learning_rate * get_learning_rate_factor(i, args.steps)
        train_step.run(feed_dict={x: images, y_: labels, indices: batch_indices, learning_rate: rate})

    run.finish(sess)  # evaluates all test images; stores the model, its result and its plots


if __name__ == "__main__":
    main()
