"""The flags of the original PBA's search.py and train.py, mapped onto ours."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from pba.cli.flags import Parser, add_settings, checked
from pba.cli.main import dispatch, exit_status
from pba.cli.terminal import say
from pba.core.errors import PBAError
from pba.core.setting_types import Number
from pba.core.settings import SearchConfig, TrainConfig, flag

_RENAMED = {
    "model_name": "model",
    "train_size": "train_size",
    "val_size": "val_size",
    "wd": "weight_decay",
    "bs": "batch_size",
    "test_bs": "eval_batch_size",
    "num_samples": "population",
    "perturbation_interval": "interval",
    "hp_policy_epochs": "schedule_epochs",
}
_NOT_NEEDED = {
    "checkpoint_freq": "checkpoints are written as the run goes, and pruned",
    "explore": "there is one explore function, the paper's",
    "aug_policy": "there is one set of operations, the paper's",
    "recompute_dset_stats": "mean and deviation are always computed from the data",
}
_MODELS = {"pyramid_net": "pyramidnet-272", "resnet": "timm:resnet18"}
_DATASETS = ("cifar10", "cifar100", "svhn")


def _parser(command: str) -> Parser:
    parser = Parser(prog=f"scripts/{command}.py", description=__doc__)
    add_settings(parser, SearchConfig if command == "search" else TrainConfig)
    original = parser.add_argument_group("flags of the original")
    for old, new in _RENAMED.items():
        original.add_argument(f"--{old}", dest=new, help=f"as {flag(new)}")
    for name, about in {
        "data_path": "an image folder, or where --dataset lies",
        "dataset": "cifar10, cifar100 or svhn",
        "local_dir": "with --name, the run folder",
        "name": "with --local_dir, the run folder",
        "hp_policy": "a schedule, a policy log, or 60 integers joined by commas",
        "restore": "the run folder to resume",
    }.items():
        original.add_argument(f"--{name}", help=about)
    original.add_argument("--cpu", type=checked(Number), help="as --threads")
    original.add_argument(
        "--gpu", type=checked(Number), help="share of a GPU for each trial; 0 is the CPU"
    )
    original.add_argument("--no_cutout", action="store_true", help="as --forbid cutout")
    original.add_argument("--no_aug", action="store_true", help="only mirror, shift and cutout")
    original.add_argument("--use_hp_policy", action="store_true", help="follow --hp_policy")
    if command == "search":
        original.add_argument("--flatten", action="store_true", help="applies to training only")
    for name in _NOT_NEEDED:
        original.add_argument(f"--{name}", nargs="?", const=True, help="not needed")
    return parser


def translate(command: str, argv: Sequence[str] | None) -> Namespace:
    """Parse either set of flags into the arguments of `pba COMMAND`."""
    given = _parser(command).parse_args(argv)
    given.command = command
    for name, reason in _NOT_NEEDED.items():
        if getattr(given, name) is not None:
            say(f"Note: --{name} is not needed: {reason}.")
    _translate_model(given)
    _translate_data(given)
    _translate_resources(given)
    _translate_out(given)
    _translate_forbid(given)
    if command == "search":
        _translate_search(given)
    else:
        _translate_policy(given)
    return given


def _translate_model(given: Namespace) -> None:
    if not given.model:
        return
    given.model = _MODELS.get(given.model, given.model.strip())
    if ":" not in given.model:
        given.model = given.model.replace("_", "-")


def _translate_forbid(given: Namespace) -> None:
    forbidden = list(given.forbid or [])
    if given.no_cutout:
        forbidden.append("cutout")
    if given.data == "svhn":  # the original neither mirrors nor shifts house numbers
        forbidden += ["mirror", "shift"]
    given.forbid = forbidden or None


def _translate_search(given: Namespace) -> None:
    if not given.preset:
        given.preset = None if given.config else "paper"
    for name in ("no_aug", "use_hp_policy", "hp_policy", "schedule_epochs", "flatten"):
        if getattr(given, name):
            say(f"Note: {name} applies to training only; a search starts from its own policies.")


def _translate_data(given: Namespace) -> None:
    if given.dataset and given.dataset not in _DATASETS:
        raise PBAError(
            f"--dataset {given.dataset} is unknown. Use {', '.join(_DATASETS)}, or leave it out "
            "and give an image folder as --data_path."
        )
    if given.dataset:
        given.data = given.dataset
        given.data_root = given.data_root or given.data_path
    else:
        given.data = given.data or given.data_path


def _translate_resources(given: Namespace) -> None:
    from pba.core.threads import usable_cores

    if given.cpu:
        given.threads = given.threads or max(1, min(int(given.cpu), usable_cores()))
    if given.gpu == 0:
        given.device = given.device or "cpu"
    elif given.gpu:
        import torch

        gpus = torch.cuda.device_count()
        if not gpus:
            say("Note: --gpu was given, but there is no GPU here.")
        elif given.command == "search":
            given.concurrency = given.concurrency or gpus * max(1, int(1 / given.gpu))


def _translate_out(given: Namespace) -> None:
    if given.restore:
        if not Path(given.restore, "run.json").is_file():
            raise PBAError(
                f"--restore {given.restore} is not a pba run folder. The original's TensorFlow "
                "checkpoints cannot be read; its policy logs can, with --hp_policy."
            )
        given.out = given.restore
    elif given.local_dir or given.name:
        given.out = given.out or Path(given.local_dir or "results", given.name or given.command)


def _translate_policy(given: Namespace) -> None:
    from pba.policy.policy import Policy

    if given.population is not None or given.interval is not None:
        say("Note: --num_samples and --perturbation_interval apply to a search only.")
    standard = Policy.named("standard")
    if given.no_aug:
        given.schedule = "standard"
    elif given.hp_policy and "," in given.hp_policy and not Path(given.hp_policy[:200]).exists():
        words = given.hp_policy.split(",")
        if not all(word.strip().isdecimal() for word in words):
            raise PBAError("--hp_policy must be a file, or 60 integers joined by commas.")
        given.schedule = standard.with_slots_of(Policy.from_vector(map(int, words)))
    elif given.hp_policy:
        given.schedule = given.hp_policy
    elif given.use_hp_policy and not given.schedule:
        raise PBAError("--use_hp_policy needs --hp_policy with a schedule or a policy log.")
    elif not (given.schedule or given.config):
        say("Note: training with `trivial`, where the original would use AutoAugment's policies.")
        given.schedule = "trivial"


def main(command: str, argv: Sequence[str] | None = None) -> int:
    return exit_status(lambda: dispatch(translate(command, argv)))
