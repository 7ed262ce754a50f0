"""Carries a job's own counters through Hadoop's, which wrap at 64 bits.

A task with a large amount also reports roughly how large it is, in a second group. The total of those tells
how often the first has wrapped.
"""

from collections.abc import Mapping

from hadoop_gpu.task.host import JOB_COUNTER_GROUP, Host

# Each task is then out by at most 2**39, so that millions of them are out by less than one wrap.
_UNIT_BITS = 40
_ROUGH_GROUP = f"{JOB_COUNTER_GROUP} in units of 2^{_UNIT_BITS}"


def report(host: Host, amounts: Mapping[str, int], under_hadoop: bool) -> None:
    for name, amount in amounts.items():
        group, is_scripts, own = name.partition(",")
        if is_scripts:
            host.count(group, own, _wrapped(amount))
            continue
        host.count(JOB_COUNTER_GROUP, name, _wrapped(amount) if under_hadoop else amount)
        if under_hadoop and (units := amount + (1 << _UNIT_BITS - 1) >> _UNIT_BITS):
            host.count(_ROUGH_GROUP, name, units)


def total(groups: Mapping[str, Mapping[str, int]], name: str) -> int:
    """From the finished job's counters, by group and name."""
    rough = groups.get(_ROUGH_GROUP, {}).get(name, 0) << _UNIT_BITS
    return rough + _wrapped(groups.get(JOB_COUNTER_GROUP, {}).get(name, 0) - rough)


def _wrapped(amount: int) -> int:
    return (amount + 2**63) % 2**64 - 2**63
