"""Train the shipped texture model.

    python -m scripts.training.texture DATA/scenes8 DATA/pascal01 DATA/objects

It takes every other picture, so that the rest can measure it. A released model is frozen, like a vocabulary.
"""

import sys
from dataclasses import asdict
from pathlib import Path

from cbir.core.arrays import pack_arrays
from cbir.describe.descriptors.texture import train_texture_model
from cbir.media.images import load_picture
from scripts.common import CHECKOUT

if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    paths = [path for folder in sys.argv[1:] for path in sorted(Path(folder).rglob("*.jpg"))[1::2]]
    pictures = [load_picture(path).pixels for path in paths]
    model = train_texture_model(pictures + [pixels[:, ::-1].copy() for pixels in pictures])
    size = (CHECKOUT / "cbir" / "data" / "texture.npz").write_bytes(pack_arrays(asdict(model)))
    print(f"texture.npz: {size} bytes, from {len(paths)} pictures and their mirror images")
