"""Several sites of one dataset."""

import pytest
from world import World

import liop

COUNT = "return table.aggregate({ n: count(r => r.age) })"


def two_sites(world: World, rules: str = "") -> tuple[liop.Client, str]:
    entry = world.start("entry", "bootstrap", "--listen", "/ip4/127.0.0.1/tcp/0")["addresses"][0]
    for site in ["a", "b"]:
        world.serve(site, rules, "--bootstrap", entry)
    client = liop.connect(entry, home=world.folder / "agent")
    with pytest.warns(liop.LiopWarning, match="first look-up"):
        client.dataset("d", all_sites=True).describe()
    return client, entry


def test_sites_are_pooled_or_chosen_and_never_picked_by_chance(world: World) -> None:
    client, _ = two_sites(world)
    pooled = client.dataset("d", all_sites=True).run(COUNT)
    assert pooled.result == {"n": 600}
    assert liop.verify(pooled.receipt, signers=client.trust("d")).result == {"n": 600}
    assert list(client.dataset("d", site="b").run(COUNT).receipt.signers) == ["b"]
    with pytest.raises(liop.UsageError, match="all_sites=True"):
        client.dataset("d").run(COUNT)


def test_a_missing_site_fails_the_query_or_with_leave_warns(world: World) -> None:
    client, _ = two_sites(world)
    gone = world.run("b", "id")["peer_id"]
    world.processes["b"].terminate()
    world.processes["b"].wait()
    with pytest.raises(liop.Error, match="allow_partial=True"):
        client.dataset("d", all_sites=True).run(COUNT)
    with pytest.warns(liop.MissingSiteWarning, match=gone):
        partial = client.dataset("d", all_sites=True, allow_partial=True).run(COUNT)
    assert (partial.result, list(partial.missing_sites)) == ({"n": 300}, [gone])
    with pytest.warns(liop.MissingSiteWarning, match=gone):
        liop.verify(partial.receipt)
    with pytest.warns(liop.MissingSiteWarning, match=gone):
        client.dataset("d").run(COUNT)


def test_a_newcomer_is_left_out_with_a_warning_until_it_is_trusted(world: World) -> None:
    client, entry = two_sites(world)
    newcomer = world.serve("c", "", "--bootstrap", entry).rsplit("/", 1)[1]
    dataset = client.dataset("d", all_sites=True)
    with pytest.warns(liop.MissingSiteWarning, match=newcomer):
        dataset.describe()
    with pytest.warns(liop.MissingSiteWarning, match=newcomer):
        assert dataset.run(COUNT).result == {"n": 600}
    assert newcomer in client.trust("d", add=newcomer)
    assert dataset.run(COUNT).result == {"n": 900}


def test_logic_that_cannot_be_pooled_has_a_row_for_each_site(world: World) -> None:
    agent = world.run("agent", "id")["peer_id"]
    client, _ = two_sites(world, f"trusted = ['{agent}']")
    table = client.dataset("d", all_sites=True).run("return { first: records[0].age }")
    assert table.result is None
    assert sorted(table.values.tolist()) == [["a", 20], ["b", 20]]
