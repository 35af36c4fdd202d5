"""What `cbir serve` costs: against the API, under 8 clients, and for a screen of 12-megapixel results.

python -m scripts.benchmarks.web [--requests 2000] [--pictures 1000]
"""

import argparse
import http.client
import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import local
from urllib.parse import urlsplit

import httpx
import psutil
from PIL import Image

import cbir
from cbir.web.searches import PREVIEW_SIZE
from cbir.workers.threads import one_thread
from scripts.common import cpu_time, pictures, print_markdown, unit_b
from tests.support.serving import served

CLIENTS = 8
RESULTS_A_SCREEN = 24


class Client:
    """A kept connection for each thread. It does little, as it shares the cores with the server."""

    def __init__(self, url, process):
        self.address, self.server, self.own = urlsplit(url).netloc, psutil.Process(process.pid), local()

    def send(self, method, path, body=None, headers=()):
        if not hasattr(self.own, "connection"):
            self.own.connection = http.client.HTTPConnection(self.address, timeout=120)
        self.own.connection.request(method, path, body, dict(headers))
        response = self.own.connection.getresponse()
        return response.status, response.read()

    def query(self, form):
        return self.send("POST", "/api/query", *form)

    def server_seconds(self):
        return sum(sum(process.cpu_times()[:2]) for process in self.processes())

    def megabytes(self):
        return sum(process.memory_full_info().pss for process in self.processes()) / 1e6

    def processes(self):
        return [self.server, *self.server.children()]


def as_form(path):
    request = httpx.Request("POST", "http://localhost", files={"image": ("query.jpg", Path(path).read_bytes())})
    return request.read(), {"Content-Type": request.headers["content-type"]}


def overhead(index, client, paths, forms):
    """Small rounds take turns, so that a change in the machine's pace touches both alike."""
    api_cpu = api_wall = http_cpu = http_wall = 0.0
    for start in range(0, len(paths), 20):
        cpu, wall = time.process_time(), time.perf_counter()
        with one_thread():
            for path in paths[start : start + 20]:
                index.query(path)
        api_cpu, api_wall = api_cpu + time.process_time() - cpu, api_wall + time.perf_counter() - wall
        cpu, wall = client.server_seconds(), time.perf_counter()
        for form in forms[start : start + 20]:
            client.query(form)
        http_cpu, http_wall = http_cpu + client.server_seconds() - cpu, http_wall + time.perf_counter() - wall
    yield "A query through the API, CPU", f"{api_cpu / len(paths) / unit_b():.2f} B"
    yield "Over HTTP ÷ through the API, server CPU", f"{http_cpu / api_cpu:.2f}"
    yield "Over HTTP ÷ through the API, elapsed", f"{http_wall / api_wall:.2f}"


def load(client, forms, expected, requests):
    def run(clients, count):
        def outcome(number):
            status, body = client.query(forms[number % len(forms)])
            return status != 200, status == 200 and json.loads(body)["results"] != expected[number % len(forms)]

        started = time.perf_counter()
        with ThreadPoolExecutor(clients) as threads:
            outcomes.extend(threads.map(outcome, range(count)))
        return count / (time.perf_counter() - started)

    outcomes, alone, together, megabytes = [], [], [], []
    megabytes.append(client.megabytes())
    run(CLIENTS, 2 * len(forms))  # which starts the server's workers
    megabytes.append(client.megabytes())
    for _ in range(4):
        alone.append(run(1, requests // 16))
        together.append(run(CLIENTS, requests // 4))
        megabytes.append(client.megabytes())
    errors, differing = map(sum, zip(*outcomes, strict=True))
    yield f"Errors, and answers unlike the API's, in {len(outcomes):,} requests", f"{errors}, {differing}"
    yield f"Throughput of {CLIENTS} clients ÷ one client's", f"{sum(together) / sum(alone):.2f}"
    yield (
        "MB of all its processes: after one client, after eight, then after each quarter",
        ", ".join(f"{size:.0f}" for size in megabytes),
    )


def projection(client, collection, folder):
    projected = json.loads(client.send("GET", "/api/pictures/1/features")[1])["projected_bytes"][50]
    index = cbir.Index.create(folder, cbir.Settings(threshold=0.5))
    index.add(*collection)
    yield "The slider's size at threshold 0.5 ÷ that of an index built so", f"{projected / index.info().bytes:.3f}"


def first_screen(folder):
    for number, path in enumerate(pictures("ukbench")[:RESULTS_A_SCREEN]):
        Image.open(path).resize((4000, 3000)).save(folder / f"{number}.jpg", quality=92)
    index = cbir.Index.create(folder / "index")
    index.add(folder)
    full = cpu_time(lambda entry: Image.open(entry.path).load(), index.pictures())
    with served(index.folder, "--no-token") as server:
        client = Client(*server)
        client.send("GET", "/api/pictures/2/query")
        started = client.server_seconds()
        client.send("GET", f"/api/pictures/1/image?size={PREVIEW_SIZE}")
        _, body = client.send("GET", f"/api/pictures/1/query?top={RESULTS_A_SCREEN}&matches=true")
        for result in json.loads(body)["results"]:
            client.send("GET", f"/api/pictures/{result['id']}/image")
        cost = client.server_seconds() - started
    yield (
        f"A search and its {RESULTS_A_SCREEN} thumbnails of 12-megapixel JPEGs, CPU",
        f"{cost / unit_b():.1f} B; {cost / full / RESULTS_A_SCREEN:.2f} of decoding them in full",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=2000, help=f"how many the {CLIENTS} clients send")
    parser.add_argument("--pictures", type=int, default=1000, help="how many UKBench pictures to index")
    arguments = parser.parse_args()
    collection = pictures("ukbench")[: arguments.pictures]
    paths = collection[:: len(collection) // 200 or 1]
    with tempfile.TemporaryDirectory() as name:
        index = cbir.Index.create(Path(name) / "small")
        index.add(*collection)
        forms = list(map(as_form, paths))
        expected = [json.loads(json.dumps(index.query(path).to_dict()))["results"] for path in paths]
        with served(index.folder, "--no-token") as server:
            client = Client(*server)
            client.query(forms[0])
            rows = [*overhead(index, client, paths, forms), *load(client, forms, expected, arguments.requests)]
            rows += projection(Client(*server), collection, Path(name) / "strict")
        (Path(name) / "large").mkdir()
        print_markdown(("Measure", "Result"), [*rows, *first_screen(Path(name) / "large")])


if __name__ == "__main__":
    main()
