"""Does a search at one other site help at sites that it never saw? Prints a table of the manual.

    python scripts/benchmark_sites.py DATA_FOLDER/cells barcelona

The folder holds one folder of classes for each site. Every site but the home one is the validation
site in turn, and the errors are the means over the sites that remain. Runs stay under --out.
"""

import argparse
from pathlib import Path
from statistics import mean

import pba


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("home")
    parser.add_argument("--val", nargs="*", help="only these validation sites")
    parser.add_argument("--free", nargs="+", default=["trivial", "robust"], help="names or files")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--pretrained", action="store_true")
    parser.add_argument("--concurrency", type=int, help="of a search")
    parser.add_argument("--out", type=Path, default=Path("results/sites"))
    given = parser.parse_args()
    sites = [path for path in sorted(given.folder.iterdir()) if path.is_dir()]
    sites.remove(given.folder / given.home)
    out = given.out / (given.folder.name + "-pretrained" * given.pretrained)
    settings = {
        "data": given.folder / given.home,
        "pretrained": given.pretrained,
        "metric": "balanced-accuracy",
        "test_size": 0,
        "threads": 1,
    }

    def errors(name: str, schedule: pba.Schedule | str) -> dict[str, float]:
        """Balanced, at each site and at home."""
        found: dict[str, list[float]] = {}
        for seed in range(1, 1 + given.seeds):
            config = pba.TrainConfig(
                **settings, schedule=schedule, seed=seed, out=out / f"{name}-{seed}"
            )
            run = pba.train(config).out
            results = {site.name: pba.evaluate(run, site, out=out / "report") for site in sites}
            results["home"] = pba.evaluate(run, settings["data"], split="val", out=out / "report")
            for site, result in results.items():
                found.setdefault(site, []).append(result.balanced_error)
        print(name, {site: [round(100 * e, 1) for e in own] for site, own in found.items()})
        return {site: mean(own) for site, own in found.items()}

    arms = {name: errors(Path(name).stem, name) for name in given.free}
    print("| Validation site | " + " | ".join([*given.free, "Searched"]) + " |")
    for val in sites:
        if given.val is not None and val.name not in given.val:
            continue
        config = pba.SearchConfig(
            **settings, val_data=val, concurrency=given.concurrency, out=out / f"search-{val.name}"
        )
        arms["searched"] = errors(val.name, pba.search(config).schedule)
        cells = []
        for own in arms.values():
            away = mean(own[site.name] for site in sites if site != val)
            cells.append(f"{100 * away:.1f} ({100 * own['home']:.1f} at home)")
        print(f"| {val.name} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
