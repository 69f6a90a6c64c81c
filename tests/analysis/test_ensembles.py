from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from analysis.ensembles import rank_causes, with_success
from analysis.options import Options
from analysis.study import opened
from twin.parameters import with_values


def test_the_one_change_that_mends_a_planted_failure_is_ranked_first(demo_results):
    with (
        opened([demo_results.session_path], Options(policy=demo_results.policy)) as study,
        ThreadPoolExecutor(1) as pool,
    ):
        robots, step = study.robots, study.obstacles[0]
        feeble = with_values(robots.nominal, {"motor_strength": 0.25, "payload_kg": 1, "action_delay_s": 0.01})
        robots = replace(robots, fitted=feeble, estimates={})

        tried = with_success(study.twins, robots, step)
        first, *others = rank_causes(study.twins, robots, step, None, pool)

    assert tried.success_as_fitted < 0.3 < 0.7 < tried.success_as_trained
    assert first.change == "motor_strength"
    assert {cause.change for cause in others} == {"payload_kg", "action_delay_s"}
    assert max(cause.success for cause in others) < 0.5 < first.success
