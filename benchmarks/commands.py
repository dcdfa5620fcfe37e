"""Times each command as a whole process, on a small and a large generated input, with its peak memory.

python benchmarks/commands.py [WORD]    # only the cases whose name holds WORD
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

REPEATS = 3
CORPORA = (10_000, 100_000)  # videos
SIZES = (17_000, 170_000)  # queries; the first is ActivityNet's test split


def measure(arguments: list[str], repeats: int) -> tuple[float, float]:
    """The best time in seconds, and the peak memory in MB."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        command = [sys.executable, "-m", "vtgbench", *arguments]
        with tempfile.TemporaryFile() as output:
            process = subprocess.Popen(command, stdout=output, stderr=output)
            _, status, usage = os.wait4(process.pid, 0)
            times.append(time.perf_counter() - started)
            if status:
                output.seek(0)
                sys.exit(f"{' '.join(arguments)} failed:\n{output.read().decode()}")
    return min(times), usage.ru_maxrss / 1024


def write_queries(name: str, count: int) -> None:
    """Annotations, and predictions for them in three formats."""
    rng = random.Random(name)
    with (
        Path(f"{name}.csv").open("w") as truth,
        Path(f"{name}.jsonl").open("w") as ranked,
        Path(f"{name}-table.csv").open("w") as table,
        Path(f"{name}-prose.jsonl").open("w") as prose,
    ):
        print("video,start,end,query,duration", file=truth)
        print("video,query,start,end", file=table)
        for number in range(count):
            video, query = f"{name}-{number // 4}", f"a person does thing number {number % 997} and then walks away"
            (start, end), *spans = (sorted(round(rng.uniform(0, 30), 2) for _ in "ab") for _ in range(11))
            print(f"{video},{start},{end},{query},30", file=truth)
            print(f"{video},{query},{spans[0][0]},{spans[0][1]}", file=table)
            windows = [[*span, 1 / rank] for rank, span in enumerate(spans, 1)]
            print(json.dumps({"qid": number, "pred_relevant_windows": windows}), file=ranked)
            answer = "<think>At 3 s nothing happens.</think>The event happens in {} - {} seconds.".format(*spans[0])
            print(json.dumps({"vid": video, "query": query, "answer": answer}), file=prose)


def write_features(name: str, queries: int) -> None:
    Path("features").mkdir(exist_ok=True)
    rng = np.random.default_rng(list(name.encode()))
    for number in range(queries // 4):
        np.save(f"features/{name}-{number}.npy", rng.standard_normal((90, 1024), np.float32))


def write_corpus(name: str, videos: int) -> None:
    """Features of 30 rows with ten subtitles each, in HowTo100M's layout."""
    Path(name, "rows").mkdir(parents=True)
    rng, words = np.random.default_rng(0), "cut mix pour bake fold stir onion dough sauce pan".split()  # noqa: SIM905
    with Path(name, "caption.json").open("w") as file:
        for number in range(videos):
            np.save(f"{name}/rows/v{number}.npy", rng.standard_normal((30, 32)).astype(np.float16))
            text = [" ".join(line) for line in rng.choice(words, (10, 4))]
            record = {"start": list(range(0, 60, 6)), "end": list(range(5, 65, 6)), "text": text}
            file.write(f'{"," if number else "{"}"v{number}": {json.dumps(record)}')
        file.write("}")


def write_video(path: Path, seconds: int) -> None:
    import av

    path.parent.mkdir(exist_ok=True)
    scene = np.random.default_rng(seconds).integers(0, 255, (15, 20, 3), np.uint8).repeat(16, 0).repeat(16, 1)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, {"preset": "ultrafast"}, width=320, height=240)
        for frame in range(25 * seconds):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(scene, frame, 1), "rgb24")))
        container.mux(stream.encode())


def cases() -> Iterator[tuple[str, list[str], int]]:
    yield "--help", ["--help"], REPEATS
    yield "list", ["list"], REPEATS
    for size in SIZES:
        write_queries(f"q{size}", size)
        data = ["data=files", f"data.test=q{size}.csv"]
        for kind, suffix in {"10 spans each": ".jsonl", "a table": "-table.csv", "prose": "-prose.jsonl"}.items():
            yield f"score, {size:,} queries, {kind}", ["score", *data, f"predictions=q{size}{suffix}"], REPEATS
        yield f"check, {size:,} queries", ["check", *data], REPEATS
    for name, size in {"test": 400, "few": 160, "many": 1600}.items():
        write_queries(name, size)
        write_features(name, size)
        if name != "test":
            run = ["run", "data=files", f"data.train={name}.csv", "data.test=test.csv", "backbone=features"]
            run += ["backbone.path=features", "head=emb", "text=learned", "train.epochs=1"]
            yield f"run, one epoch of emb on {size:,} queries", run, 1
            yield f"run, the same {size:,} once finished", run, REPEATS
    for folder in sorted(Path("runs").glob("files/features_emb_*"))[:1]:
        write_queries("new", 3720)
        write_features("new", 3720)
        yield "evaluate, emb on 3,720 new queries", ["evaluate", f"run={folder}", "data.test=new.csv"], 1
    yield "demo", ["demo", "out=demo"], 1
    yield "report of the demo", ["report", "demo"], REPEATS
    for seconds in (30, 1200):
        write_video(video := Path(f"videos{seconds}/a.mp4"), seconds)
        yield f"extract, pixels of a {seconds:,} s video", ["extract", "backbone=pixels", f"videos={video.parent}"], 1
        for run in Path("demo").glob("shapes/protege_gprank_*"):
            predict = ["predict", f"run={run}", f"video={video}", "query=a red circle moves left"]
            yield f"predict, the demo's protege and gprank on that {seconds:,} s video", predict, REPEATS
    for videos in CORPORA:
        write_corpus(root := f"corpus{videos}", videos)
        pretrain = ["pretrain", "data=howto100m", f"data.root={root}", "backbone=protege"]
        options = (
            f"base=features base.path={root}/rows base.rate=0.5 text=learned text.dim=32 width=32 heads=2 layers=1"
        )
        options += " pretrain.epochs=1 pretrain.batch_size=256"
        pretrain += [f"backbone.{option}" for option in options.split()]
        yield f"pretrain, one epoch of a tiny model on {videos:,} videos", pretrain, 1


def main() -> None:
    wanted = sys.argv[1] if len(sys.argv) > 1 else ""
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["VTGBENCH_CACHE"] = str(Path(folder, "cache"))
        print("| Command | Seconds | Peak MB |\n|---|--:|--:|")
        for name, arguments, repeats in cases():
            if wanted in name:
                print("| {} | {:.2f} | {:,.0f} |".format(name, *measure(arguments, repeats)), flush=True)


if __name__ == "__main__":
    main()
