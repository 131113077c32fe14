"""What the safe probes see of the calls that each real libfabric provider really has."""

import harness
import pytest

PROVIDERS = ["tcp;ofi_rxm rdm", "tcp msg", "net rdm", "net msg", "shm rdm", "sockets rdm", "udp;ofi_rxd rdm"]
LIFE = "fi_close fi_domain fi_endpoint fi_cq_open fi_av_open fi_mr_reg fi_mr_regv fi_mr_regattr".split()


@pytest.mark.parametrize("provider", PROVIDERS)
def test_nothing_is_hidden_of_a_handles_life(provider):
    done = harness.run(harness.built("place/providers"), *provider.split())
    assert done.returncode == 0, done
    rows = [line.split() for line in done.stdout.splitlines()]
    seen = [row[0] for row in rows if len(row) == 2]
    assert seen.count("fi_close") == [row[0] for row in rows].count("fi_close") >= 5
    assert set(LIFE) - {"fi_av_open"} <= set(seen), done.stdout
    assert "fi_av_open" in seen or provider.endswith("msg")
    # rxd overwrites the descriptor, which it does not use, before its first emulated instruction.
    assert ["fi_send", *(["desc"] if "rxd" in provider else [])] in [[r[0], *r[2:]] for r in rows]
    assert done.stderr == "", "every run on this library would print a notice"
