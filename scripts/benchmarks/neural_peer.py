"""The peers of `neural.py`, through `transformers` on one thread. It needs torch, transformers and sentencepiece.

It reads a job as JSON from stdin, and saves the embeddings and the mean CPU seconds in an .npz file.
"""

import json
import sys
import time

import numpy as np
import torch
from PIL import Image, ImageOps
from transformers import AutoImageProcessor, AutoModel, AutoTokenizer


def timed(encode, items):
    encode(items[0])
    started = time.process_time()
    vectors = np.array([encode(item).pooler_output[0].numpy() for item in items])
    return vectors, (time.process_time() - started) / len(items)


def main():
    job = json.load(sys.stdin)
    torch.set_num_threads(1)
    model, processor = (kind.from_pretrained(**job["source"]) for kind in (AutoModel, AutoImageProcessor))
    see = getattr(model, "get_image_features", model)

    def prepared(path):
        return processor(images=ImageOps.exif_transpose(Image.open(path)).convert("RGB"), return_tensors="pt")

    with torch.inference_mode():
        pictures, picture_seconds = timed(lambda path: see(**prepared(path)), job["pictures"])
        out = {"pictures": pictures, "picture_seconds": picture_seconds}
        # What the model was given of the first few, for comparing the graphs on equal pixels.
        inputs = np.array([prepared(path)["pixel_values"][0].permute(1, 2, 0) for path in job["pictures"][:8]])
        out["pixels"] = np.rint((inputs * processor.image_std + processor.image_mean) * 255).astype(np.uint8)
        if job["texts"]:
            tokenise = AutoTokenizer.from_pretrained(**job["source"])
            out["texts"], out["text_seconds"] = timed(
                lambda text: model.get_text_features(**tokenise(text, padding="max_length", return_tensors="pt")),
                job["texts"],
            )
    np.savez(job["output"], **out)


if __name__ == "__main__":
    main()
