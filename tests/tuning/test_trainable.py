from hypothesis import given
from hypothesis import strategies as st
from ray.tune.utils import flatten_dict

import pba
from pba.evolution.member import RoundSpec
from pba.policy.operations import OPERATIONS
from pba.tuning.trainable import round_spec_of, trial_config

shares = st.floats(0, 1)
slots = st.tuples(st.sampled_from(list(OPERATIONS)), shares, st.integers(0, 9))
policies = st.builds(
    pba.Policy, slots=st.lists(slots), rotate=shares, share=shares, mirror=st.booleans(),
    trivial_excludes=st.lists(st.sampled_from(list(OPERATIONS))),
)  # fmt: skip


@given(policies)
def test_a_policy_travels_as_plain_hyperparameters(policy):
    round_spec = RoundSpec(
        member=1, policy=policy, start=0, stop=3, epochs=9, seed=0, metric="loss",
        averaged_share=0, is_smooth=False, origin=None, lineage="", give_up=None,
    )  # fmt: skip
    config = trial_config(round_spec, "job.pkl")
    assert round_spec_of(config) == round_spec
    flat = flatten_dict(config)
    assert (flat["policy/rotate"], flat["policy/blur"]) == (policy.rotate, 0)
    texts = {key for key, value in flat.items() if isinstance(value, str)}
    assert texts == {"metric", "lineage", "learner"}
