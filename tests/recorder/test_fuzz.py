from benchmarks.fuzz import Parser, change_bytes, fuzz, parsers


def test_a_few_changed_files_for_every_parser(seeds, recwarn):
    faults = {name: fuzz(each, seeds, 0, lambda runs: runs < 8)[1] for name, each in parsers(seeds).items()}
    assert not {name: list(own) for name, own in faults.items() if own}


def test_the_fuzzer_sees_a_crash_and_a_wrong_value(seeds):
    crashes = Parser("rvl", lambda path: path.read_bytes()[27], [change_bytes])
    trusts = Parser("rvl", lambda path: ({path.read_bytes()}, []), [change_bytes], checksummed=True)
    for parser, fault in ((crashes, "IndexError"), (trusts, "a changed value passed")):
        assert fault in "".join(fuzz(parser, seeds, 0, lambda runs: runs < 50)[1])
