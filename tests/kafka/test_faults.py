"""The short form of the fault run."""

from tests.kafka.fault_run import FaultRun


def test_faults_change_no_result(broker, tmp_path):
    faults = [
        "join",
        "kill mid-snapshot",
        "freeze before the offsets",
        "restart the broker",
        "kill before the commit",
        "leave",
    ]
    differences, facts = FaultRun(broker, tmp_path, 60_000, 200, seed=1).run(faults)
    assert not any(differences.values()), differences
    assert facts["results"] == facts["events"] > 59_900
    assert all(facts.values()), facts


def test_the_check_fails_when_results_are_committed_before_their_offsets(broker, tmp_path):
    run = FaultRun(broker, tmp_path, 6000, 60, seed=1, broken=True)
    differences, _ = run.run(["kill before the offsets"])
    assert differences["doubled"] + differences["dead letters"] > 0
