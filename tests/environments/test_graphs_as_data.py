"""Batches in which each instance has its own graph."""

import itertools
import json

import jax
import numpy as np
import pytest

import jaxcb
from jaxcb import sweeps
from jaxcb.causal import Network, Node

BATCH = jaxcb.make_environment("random-graph", nodes=5, values=3, parents=2, instances=6)


def saved(env, folder):
    jaxcb.save_environment(env, folder / "env.json")
    return json.loads((folder / "env.json").read_text())


def enumerated(instance):
    """Each action's law of all the nodes, as `[A, states, ...]`, by the product of the tables."""
    tables = [np.array(node["table"]) for node in instance["nodes"]]
    states = np.indices([table.shape[-1] for table in tables])
    laws = []
    for setting in map(dict, instance["settings"]):
        factors = [
            states[i] == setting[i]
            if i in setting
            else table[(*states[node["parents"]], states[i])]
            for i, (node, table) in enumerate(zip(instance["nodes"], tables, strict=True))
        ]
        laws.append(np.prod(factors, 0))
    return np.array(laws), states[instance["observed"]]


def test_means_are_exact_and_draws_follow_each_instances_own_graph(tmp_path):
    instances = saved(BATCH, tmp_path)["instances"]
    assert len({str([node["parents"] for node in each["nodes"]]) for each in instances}) == 6
    played = jaxcb.simulate("uniform", BATCH, horizon=4000, runs=8, trajectories=True).trajectories
    for number, instance in enumerate(instances):
        laws, values = enumerated(instance)
        means = (laws * values[-1]).reshape(len(laws), -1).sum(1)
        np.testing.assert_allclose(BATCH.action_means()[number], means, atol=1e-12)
        seen = np.c_[played.contexts[number].reshape(-1, 5), played.rewards[number].ravel()]
        for one, other in itertools.combinations(range(6), 2):
            exact = (laws.mean(0) * values[one] * values[other]).sum()
            assert (seen[:, one] * seen[:, other]).mean() == pytest.approx(exact, abs=0.035)


def test_actions_set_exactly_so_many_nodes_in_lexicographic_order_and_no_edge_is_told():
    task = jaxcb.make_task(BATCH[0], horizon=9)
    assert task.actions == 10 * 9 and ((task.interventions >= 0).sum(1) == 2).all()
    assert task.interventions[[0, 1, 9]].tolist() == [
        [0, 0, -1, -1, -1],
        [0, 1, -1, -1, -1],
        [0, -1, 0, -1, -1],
    ]
    assert task.graph is None and BATCH.action_labels[1] == "do(X1=0, X2=1)"
    with pytest.raises(jaxcb.InputError, match="needs the likelihood"):
        task.log_likelihood(np.zeros(5, int))


def test_an_instance_depends_on_its_number_alone_and_new_graphs_compile_nothing(count_compilations):
    options = {"horizon": 50, "runs": 64}
    whole = jaxcb.simulate("ucb", BATCH, **options)
    part = jaxcb.make_environment("random-graph:nodes=5,values=3,parents=2", instances=[4, 2])
    np.testing.assert_array_equal(part.action_means(), BATCH.action_means()[[4, 2]])
    other = jaxcb.make_environment("random-graph:nodes=5,values=3,parents=2,seed=1", instances=6)
    with count_compilations() as compiled:
        assert (jaxcb.simulate("ucb", other, **options).mean != whole.mean).all()
    assert not compiled


@pytest.mark.slow
def test_every_back_end_a_file_and_a_sweep_give_the_same_runs(tmp_path):
    options = {"horizon": 200, "runs": 5}
    expected = jaxcb.simulate("ucb", BATCH, **options)
    for backend in ("scan", "cuda-emulated"):
        found = jaxcb.simulate("ucb", BATCH, backend=backend, **options)
        assert (found.action_counts == expected.action_counts).all(-1).mean() > 0.9
    saved(BATCH, tmp_path)
    again = jaxcb.simulate("ucb", jaxcb.load_environment(tmp_path / "env.json"), **options)
    np.testing.assert_array_equal(again.action_counts, expected.action_counts)
    table = {"name": "random-graph", "nodes": 5, "values": 3, "parents": 2, "instances": 6}
    spec = {"runs": 5, "horizons": 200, "environments": [table], "policies": ["ucb"]}
    found = sweeps.run(spec, tmp_path / "out").runs().regret
    np.testing.assert_array_equal(found, expected.regret.ravel())


def network(edges, seed, names="ABC"):
    rng, nodes = np.random.default_rng(seed), []
    for name in [*names, "Y"]:
        parents = [first for first, second in edges if second == name]
        nodes.append(Node(name, (0, 1), rng.dirichlet([1, 1], [2] * len(parents)), parents=parents))
    return Network(nodes)


def environments(sampled):
    networks = [network(["AB", "BC", "CY"], 0), network(["CA", "CB", "AB", "AY", "BY"], 1)]
    networks.append(network(["QY"], 2, "PQR"))
    return [
        jaxcb.from_network(
            each,
            intervene=(nodes := sorted(set(each.nodes) - {"Y"})),
            context=nodes,
            reward=("Y", 1),
            combine=2,
            include_null=False,
            sampled=sampled,
        )
        for each in networks
    ]


@pytest.mark.parametrize("sampled", [True, False])
def test_a_stack_of_different_networks_plays_each_as_it_would_alone(sampled):
    members = environments(sampled)
    batch, key = jaxcb.stack(members), jax.random.key(0)
    assert batch.action_means().shape == (3, 12)
    for number, alone in enumerate(members):
        tasks = [jaxcb.make_task(env, horizon=9) for env in (batch[number], alone)]
        assert tasks[0].graph is None and tasks[0].model.node_sizes == (2, 2, 2)
        np.testing.assert_array_equal(tasks[0].interventions, tasks[1].interventions)

        def outcomes(env, task):
            def one(action, key):
                context, reward = env.step((), action, env.noise(key))[1]
                return task.node_values(context), reward, task.log_likelihood(context)

            return jax.jit(jax.vmap(one))(np.arange(120) % 12, jax.random.split(key, 120))

        found, expected = map(outcomes, (batch[number], alone), tasks)
        jax.tree.map(lambda *both: np.testing.assert_allclose(*both, atol=1e-6), found, expected)


def test_a_sampled_network_comes_back_from_its_file_and_a_damaged_one_is_refused(tmp_path):
    env = environments(True)[1]
    document = saved(env, tmp_path)
    again = jaxcb.load_environment(tmp_path / "env.json")
    assert jax.tree.structure(again) == jax.tree.structure(env)

    def facts(one):
        return one.sampler, one.action_means(), one.told_model.log_likelihood(np.array([1, 0, 1]))

    jax.tree.map(lambda *both: np.testing.assert_allclose(*both, 1e-6), facts(again), facts(env))
    for key, value in [("observed", [9]), ("settings", [[[0, 2]]] * 12), ("payments", [0, 2])]:
        damaged = document | {"instances": [document["instances"][0] | {key: value}]}
        (tmp_path / "env.json").write_text(json.dumps(damaged))
        with pytest.raises(jaxcb.InputError, match=r"env\.json: "):
            jaxcb.load_environment(tmp_path / "env.json")


@pytest.mark.parametrize(
    "options",
    ["nodes=0", "values=1", "parents=9", "set_nodes=9", "edge_chance=2", "nodes=90,set_nodes=9"],
)
def test_impossible_graphs_are_refused(options):
    with pytest.raises(jaxcb.InputError, match=f"{options.partition('=')[0]}|actions"):
        jaxcb.make_environment(f"random-graph:{options}")
