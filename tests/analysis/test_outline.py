from analysis.outline import event_findings
from recorder.session import Event


def test_events_of_one_kind_make_one_finding_at_the_first_ones_time():
    silences = [Event(time, "source_silent", "The state fell silent.") for time in range(40, 0, -1)]
    losses = [Event(50, "left_out", f"Samples of {name} are left out.") for name in ("imu", "joints")]

    silent, lost = event_findings(losses + silences)

    assert (silent.severity, silent.time) == ("info", 1)
    assert silent.message == "The state fell silent. The recording has 39 more of this kind."
    assert (lost.severity, lost.message) == ("warning", "Samples of imu are left out. Samples of joints are left out.")
