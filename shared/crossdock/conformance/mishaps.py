"""Scenarios for a target whose writes go wrong. They need hooks that bring the mishap about."""

from dataclasses import replace

from crossdock.conformance.basics import check_discreet
from crossdock.conformance.driving import Driver, outgoing, succeeded
from crossdock.conformance.samples import ordinary, stored
from crossdock.conformance.system import System
from crossdock.conformance.targets import UpdateScenarios, changes
from crossdock.connectors.writing import Held, Outgoing
from crossdock.errors import GoneError, InDoubtError, LoginError, PermanentError


class DoubtScenarios:
    """For a target behind a network. It needs `System.lose_answer`."""

    def test_a_create_whose_answer_is_lost_is_in_doubt_and_is_not_made_twice(self, system: System) -> None:
        driver, samples = Driver(system), ordinary(1)
        system.lose_answer()
        [answer] = driver.send("create", [outgoing(system, each) for each in samples])
        assert isinstance(answer, InDoubtError | Held), "After any other error, Crossdock creates the record again."
        assert stored(system) == samples
        check_discreet(driver, str(answer))


class RefusalScenarios:
    """For a target that refuses some payloads. It needs `System.spoil`."""

    def test_a_refused_create_costs_only_its_own_record(self, system: System) -> None:
        samples = ordinary(5)
        _check_refused_alone(Driver(system).send("create", _spoiled(system, [outgoing(system, it) for it in samples])))
        assert stored(system) == samples[::2]

    def test_a_refused_update_costs_only_its_own_record(self, system: System) -> None:
        changed, records = changes(system, samples := ordinary(5))
        answers = Driver(system).send("update", _spoiled(system, records))
        if isinstance(self, UpdateScenarios):
            _check_refused_alone(answers)
            samples[::2] = changed[::2]
        assert stored(system) == samples


def _spoiled(system: System, records: list[Outgoing]) -> list[Outgoing]:
    return [replace(it, payload=system.spoil(it.payload)) if n % 2 else it for n, it in enumerate(records)]


def _check_refused_alone(answers: list[object]) -> None:
    succeeded(answers[::2])
    for refusal in answers[1::2]:
        assert isinstance(refusal, PermanentError)
        assert not isinstance(refusal, GoneError | LoginError)
        assert str(refusal), "A refusal must give its reason."
