"""What the two papers' scripts share: their options, and where results go."""

import argparse
import json
import sys
from pathlib import Path

from cbir.core.errors import CbirError
from cbir.core.settings import Settings
from cbir.describe.recipe import check_settings
from cbir.report.plots import to_png
from cbir.workers.threads import one_thread
from scripts.common import DATA


def parser_for(description, default_out):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="a few pictures, to see that it runs")
    parser.add_argument("--saliency", metavar="MODULE:FUNCTION", help="a measure of your own, or a built-in one")
    parser.add_argument("--out", type=Path, default=Path(default_out), help="where figures and results go")
    return parser


def run(parser, experiment):
    arguments = parser.parse_args()
    if not DATA.is_dir():
        sys.exit(f"error: there is no folder {DATA}: set CBIR_DATA to the one that holds the data sets")
    try:
        if arguments.saliency:
            check_settings(Settings(saliency=arguments.saliency))
        arguments.out.mkdir(parents=True, exist_ok=True)
        with one_thread():
            experiment(arguments)
    except CbirError as error:
        sys.exit(f"error: {error}")


def save_figure(figure, path):
    path.write_bytes(to_png(figure))
    print(f"Wrote {path}", file=sys.stderr)


def save_results(results, path):
    path.write_text(json.dumps(results), "utf-8")


def show_photo(axes, pixels, title=""):
    axes.imshow(pixels, extent=(0, pixels.shape[1], pixels.shape[0], 0))
    axes.set(title=title, xlim=(0, pixels.shape[1]), ylim=(pixels.shape[0], 0))
    axes.set_axis_off()
