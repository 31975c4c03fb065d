import pytest

import jaxcb
from jaxcb.policies import HACUCB
from jaxcb.policies._naming import built_in_policies
from tests import users


@pytest.mark.parametrize(
    "name",
    [
        *built_in_policies(),
        "hac-ucb:delta=1e-07,slack_scale=0.25,check_marginals=false",
        "corral:bases=[ucb,c-ucb,ucb],eta=2",
        "ucb:delta=[0.1,0.2]",
        "tests.users:Awkward:epsilon=0.5,warm_up=7",
    ],
)
def test_names_round_trip(name):
    assert jaxcb.policy_name(jaxcb.make_policy(name)) == name


def test_options_come_from_text_or_keywords():
    for policy in (
        jaxcb.make_policy(" hac-ucb: trust_marginals = True , delta=0.5"),
        jaxcb.make_policy("hac-ucb:delta=.5", trust_marginals=True),
    ):
        assert type(policy) is HACUCB
        assert (policy.delta, policy.trust_marginals) == (0.5, True)
    assert jaxcb.make_policy("tests.users:Optimist").width == users.Optimist().width


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("hac_ubc", "Did you mean 'hac-ucb'"),
        ("UCB", "Did you mean 'ucb'"),
        ("ucb:delt=0.1", "Did you mean 'delta'"),
        ("ucb:delta", "key=value"),
        ("ucb,delta=0.1", "follow a colon"),
        ("ucb:delta=0.1,delta=0.2", "twice"),
        ("ucb:delta=small", "delta must be numeric"),
        ("ucb:delta=0.1:scale=2", "separated by commas"),
        ("ucb:delta=0.1 scale=2", "separated by commas"),
        ("ucb,c-ucb", "repeat -p"),
        ("ucb:delta=nan", "delta must be finite"),
        ("ucb:delta=2", "delta must be above 0 and below 1, got 2"),
        ("hac-ucb:trust_marginals=yes", "true or false"),
        ("corral:bases=[ucb", "brackets"),
        ("no_such_module:Policy", "cannot import no_such_module"),
        ("tests.users:Optimis", "Did you mean 'Optimist'"),
        ("tests.users:Optimist:width=wide", "width must be numeric"),
        ("tests.users:Optimist:width=none", "width must be numeric"),
        ("tests.users:Scores", "needs the option scores"),
    ],
)
def test_bad_names_say_what_is_wrong(name, message):
    with pytest.raises(jaxcb.InputError, match=message):
        jaxcb.make_policy(name)
