"""Write a run's classifier as a SavedModel and as a TFLite file, and check both against its checkpoint."""

import shutil
import tempfile
import warnings
from contextlib import chdir
from pathlib import Path

import numpy as np

from tf1_mnist.datasets import discovery
from tf1_mnist.errors import UserError
from tf1_mnist.import_tf import filter_startup_logs, tf
from tf1_mnist.runtime import gpu
from tf1_mnist.storage import checkpoints
from tf1_mnist.storage.signature import InferenceSignature
from tf1_mnist.terminal import console

SAVED_MODEL, TFLITE = "saved_model", "model.tflite"
CHECKED_IMAGE_COUNT = 100
TOLERANCE = 1e-3  # of the largest output


@console.wrap_command
def main(argv: list[str]) -> None:
    parser = console.Parser(prog="python -m tf1_mnist.export", description=__doc__)
    parser.add_argument("run_dir", type=Path, metavar="RUN_DIR", help="the directory of a classifier's run")
    parser.add_argument("output_dir", type=Path, metavar="OUTPUT_DIR", help="where both are written")
    args = parser.parse_args(argv)
    if existing := [path for name in (SAVED_MODEL, TFLITE) if (path := args.output_dir / name).exists()]:
        raise UserError(f"{existing[0]} exists; remove it, or choose another OUTPUT_DIR")
    with gpu.use_deterministic_float32(), checkpoints.load_run(args.run_dir) as (sess, progress):
        signature = checkpoints.load_signature(args.run_dir)
        images = signature.reshape_images(discovery.load_bundled()[2][:CHECKED_IMAGE_COUNT] / np.float32(255))
        expected = sess.run(signature.output, signature.constant_feed | {signature.x: images})
        graph_def = _freeze_graph(sess, signature)
    # TensorFlow gets only relative paths, for the same reason as in `Saver`.
    with tempfile.TemporaryDirectory() as temporary, gpu.use_deterministic_float32():
        with chdir(temporary), filter_startup_logs(), warnings.catch_warnings(action="ignore"):
            _write_models(graph_def, signature)
            differences = {name: abs(output - expected).max() for name, output in _run_models(images).items()}
        for name, difference in differences.items():
            if not difference <= TOLERANCE * abs(expected).max():
                raise UserError(
                    f"{name} differs from the checkpoint by {difference:.1g}, so nothing is written; "
                    "make sure that test_feed turns off every random op"
                )
        try:
            args.output_dir.mkdir(parents=True, exist_ok=True)
            for name, difference in differences.items():
                path = shutil.move(Path(temporary, name), args.output_dir / name, shutil.copyfile)
                print(f"{path}: step {progress.step}, within {difference:.1g} of the checkpoint's outputs")
        except OSError as error:
            raise UserError(f"cannot write in {args.output_dir} ({error}); choose another") from None


def _freeze_graph(sess: tf.Session, signature: InferenceSignature) -> tf.GraphDef:
    """The variables and the test feed's constants become Const ops. Dropout that keeps all is removed."""
    output_names = [signature.output.op.name]
    graph_def = tf.graph_util.convert_variables_to_constants(sess, sess.graph_def, output_names)
    constants = {tensor.op.name: (value, tensor.dtype) for tensor, value in signature.constant_feed.items()}
    for node in graph_def.node:
        if node.name in constants:
            with tf.Graph().as_default():
                node.CopyFrom(tf.constant(*constants[node.name], name=node.name).op.node_def)
        elif node.op == "SelectV2":  # dropout selects the inputs where random >= rate
            mask = sess.graph.get_operation_by_name(node.name).inputs[0].op
            if mask.type == "GreaterEqual" and mask.inputs[0].op.type == "RandomUniform":
                if not sess.run(mask.inputs[1], signature.constant_feed).any():
                    node.op, node.input[:] = "Identity", node.input[1:2]
    # In a function, TensorFlow turns a variable's read into an Identity, but keeps the old output name.
    for function in graph_def.library.function:
        identities = [node.name for node in function.node_def if node.op == "Identity"]
        for key, name in list(function.ret.items()):
            if name.partition(":")[0] in identities:
                function.ret[key] = name.replace(":value:", ":output:")
    return tf.graph_util.extract_sub_graph(graph_def, output_names)


def _write_models(graph_def: tf.GraphDef, signature: InferenceSignature) -> None:
    from tensorflow import lite  # TensorFlow 2's converter keeps the names of the signature

    with tf.Graph().as_default(), tf.Session() as sess:
        names = [signature.x.name, signature.output.name]
        x, output = tf.import_graph_def(graph_def, return_elements=names, name="")
        tf.saved_model.simple_save(sess, SAVED_MODEL, {"images": x}, {"output": output})
    try:
        Path(TFLITE).write_bytes(lite.TFLiteConverter.from_saved_model(SAVED_MODEL).convert())
    except Exception as error:  # the converter's error type is private
        raise UserError(f"TFLite cannot convert this network: {str(error)[-300:].split(';')[0]!r}") from None


def _run_models(images: np.ndarray) -> dict[str, np.ndarray]:
    with tf.Graph().as_default(), tf.Session() as sess:
        serving = tf.saved_model.load(sess, ["serve"], SAVED_MODEL).signature_def["serving_default"]
        output = sess.run(serving.outputs["output"].name, {serving.inputs["images"].name: images})
    runner = tf.lite.Interpreter(model_content=Path(TFLITE).read_bytes()).get_signature_runner()
    return {SAVED_MODEL: output, TFLITE: runner(images=images)["output"]}


if __name__ == "__main__":
    main()
