"""Give a departed worker's tests back to xdist's scheduler. All of this leans on its internals."""

import contextlib
from typing import Any


def release_worker(scheduler: Any, node: Any, culprit_index: int) -> None:
    """Remove a worker that left after its culprit, so that no test is charged with a crash."""
    with contextlib.suppress(ValueError):  # it is complete, unless a hook ended the worker early
        scheduler.mark_test_complete(node, culprit_index)
    if hasattr(scheduler, "assigned_work"):  # loadfile, loadscope and loadgroup queue all again
        _keep_groups_moving(scheduler)
        scheduler.remove_node(node)
    elif hasattr(scheduler, "node2pending"):  # load, worksteal and each drop the first test
        pending = scheduler.node2pending[node]
        pending[:0] = pending[:1]
        scheduler.remove_node(node)
    elif test := scheduler.remove_node(node):
        scheduler.mark_test_pending(test)


def _keep_groups_moving(scheduler: Any) -> None:
    """A worker starts a test only once it knows the next, so a group's last test would hang."""
    if "_reschedule" in vars(scheduler):
        return
    assign_once = scheduler._reschedule

    def reschedule(node: Any) -> None:
        if node not in scheduler.registered_collections:
            return
        assign_once(node)
        while not node.shutting_down and scheduler._pending_of(scheduler.assigned_work[node]) < 2:
            assign_once(node)

    scheduler._reschedule = reschedule


def _is_running_each(scheduler: Any) -> bool:
    return hasattr(scheduler, "_removed2pending") and scheduler.collection_is_completed


def hold_replacement(scheduler: Any, node: Any) -> None:
    """`--dist each` would start a replacement that is still collecting, and fail."""
    if _is_running_each(scheduler):
        scheduler._started.append(node)


def admit_replacement(scheduler: Any, node: Any, tests: list[str]) -> None:
    """`--dist each` forgets what a replacement collected, and so could not replace it in turn."""
    if not _is_running_each(scheduler) or node not in scheduler._started:
        return
    scheduler.node2collection[node] = tests
    if any(gone.gateway.spec == node.gateway.spec for gone in scheduler._removed2pending):
        scheduler._started.remove(node)
    else:
        node.shutdown()  # no test is left for it
