"""Makes keras2.zip or keras3.zip: tiny models in each kind of file, with the outputs that Keras itself gives.

Run it as `python keras_fixtures.py tf_keras` with TensorFlow, or as `python keras_fixtures.py keras` with Keras 3.
"""

import importlib
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np


def models(keras):
    layers = keras.layers
    x = keras.Input((6, 2))
    tag = layers.Conv1D(2, 2, padding="causal", activation="softsign", name="tag")(layers.BatchNormalization()(x))
    y = layers.Add()([tag, layers.GRU(2, return_sequences=True)(tag)])
    y = layers.TimeDistributed(layers.Dense(3, activation="tanh"))(layers.Concatenate()([y, x]))
    y = layers.Cropping1D((1, 0))(layers.ZeroPadding1D((2, 1))(layers.ReLU(0.9)(y)))
    y = layers.Dense(2, use_bias=False)(layers.Reshape((4, 6))(layers.Dropout(0.5)(y)))
    yield "branches", keras.Model(x, layers.Softmax()(layers.Dense(3)(layers.Flatten()(y))))
    cells = [
        layers.Conv1D(2, 4, padding="same", strides=2),
        layers.BatchNormalization(center=False),
        layers.Activation("hard_sigmoid"),
        layers.Conv1D(2, 2, padding="same", dilation_rate=3, groups=2),
        layers.LSTM(3, recurrent_activation="hard_sigmoid", return_sequences=True),
        layers.GRU(2, reset_after=False, return_sequences=True),
        layers.SimpleRNN(3, activation="linear"),
    ]
    yield "cells", keras.Sequential([keras.Input((7, 2)), *cells])
    x = keras.Input((9, 7, 2))
    y = layers.Conv2D(3, (2, 3), padding="same", activation="elu")(layers.Rescaling(0.5, -0.25)(x))
    skip = layers.SpatialDropout2D(0.2)(layers.BatchNormalization()(y))
    y = layers.Conv2D(4, 3, strides=(2, 1), padding="same", use_bias=False)(skip)
    y = layers.MaxPooling2D((3, 2), (1, 2), "same")(layers.LeakyReLU(0.15)(y))
    y = layers.Cropping2D(((1, 0), (0, 1)))(layers.UpSampling2D()(layers.DepthwiseConv2D(2, padding="same")(y)))
    y = layers.Conv2D(3, 2, dilation_rate=(2, 1), activation="gelu")(layers.ZeroPadding2D(((2, 0), (0, 1)))(y))
    y = layers.Concatenate()([layers.Average()([y, skip]), x])
    y = layers.SeparableConv2D(3, 2, depth_multiplier=2, activation="swish")(layers.AveragePooling2D(2, 2, "same")(y))
    y = layers.Conv2DTranspose(2, (3, 2), strides=2, padding="same")(layers.PReLU(shared_axes=[1, 2])(y))
    y = layers.Conv2DTranspose(2, (2, 3), strides=(3, 2))(layers.ReLU(4.0, 0.1, 0.3)(layers.MaxPooling2D(3)(y)))
    ends = [layers.GlobalAveragePooling2D()(y), layers.GlobalMaxPooling2D()(y), layers.Flatten()(y)]
    yield "images", keras.Model(x, layers.Dense(3)(layers.Concatenate()(ends)))
    pooled = [
        layers.Conv1D(3, 2, activation="selu"),
        layers.MaxPooling1D(3, 2, "same"),
        layers.UpSampling1D(3),
        layers.SeparableConv1D(2, 3, activation="softplus"),
        layers.AveragePooling1D(4, 3, "same"),
        layers.Conv1DTranspose(2, 4, strides=2, padding="same", activation="mish"),
        layers.ELU(0.7),
        layers.GlobalAveragePooling1D(),
    ]
    yield "pooled", keras.Sequential([keras.Input((11, 2)), *pooled])
    yield "nested", autoencoder(keras)


def autoencoder(keras):
    layers, norm = keras.layers, keras.layers.Normalization()
    norm.adapt(np.random.default_rng(0).normal((1, -2), (2, 0.5), (9, 6, 4, 2)).astype(np.float32))
    down = [layers.Conv2D(3, 3, 2, "same"), layers.BatchNormalization(), layers.Flatten(), layers.Dense(3)]
    encoder = keras.Sequential([keras.Input((6, 4, 2)), layers.RandomFlip(), norm, *down])
    down[0].trainable = False
    z = keras.Input((3,))
    y = layers.Reshape((3, 2, 2))(layers.Dense(12, activation="relu")(z))
    y = keras.Sequential([layers.BatchNormalization(), layers.UpSampling2D(interpolation="bilinear")])(y)
    decoder = keras.Model(z, layers.Conv2D(3, 2, padding="same")(y))
    x = keras.Input((6, 4, 2))
    y = keras.Sequential([layers.Dense(3)])(layers.Normalization(None, 0.5, 4.0)(encoder(x)))
    return keras.Model(x, layers.Conv2D(3, 1, activation="softmax")(decoder(y)))


def main(module):
    keras, rng = importlib.import_module(module), np.random.default_rng(5)
    archive = Path(__file__).with_name("keras2.zip" if module == "tf_keras" else "keras3.zip")
    with tempfile.TemporaryDirectory() as name, zipfile.ZipFile(archive, "w", zipfile.ZIP_LZMA) as out:
        folder = Path(name)
        for stem, model in models(keras):
            lows = [0.3 if "variance" in weight.name else -1.5 for weight in model.weights]
            drawn = [rng.uniform(low, 1.5, each.shape) for low, each in zip(lows, model.weights, strict=True)]
            # Smaller kernels keep a deep model's values from growing until every activation saturates.
            model.set_weights([each * 0.4 if each.ndim == 4 else each for each in drawn])
            # Keras 2 keeps a copy of an adapted layer's weights, which only this renews.
            for layer in model._flatten_layers():
                getattr(layer, "finalize_state", lambda: None)()
            x = rng.normal(0, 2, (4, *model.input_shape[1:])).astype(np.float32)
            np.savez(folder / f"{stem}.npz", x=x, y=model.predict(x, verbose=0))
            model.save(str(folder / f"{stem}.keras"))
            model.save(str(folder / f"{stem}.h5"))
            (folder / f"{stem}-apart.json").write_text(model.to_json())
            model.save_weights(str(folder / f"{stem}-apart{'_' if module == 'tf_keras' else '.'}weights.h5"))
        for path in sorted(folder.iterdir()):
            out.write(path, path.name)


if __name__ == "__main__":
    main(sys.argv[1])
