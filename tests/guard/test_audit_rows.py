"""The audit's records for a journal. These need no server."""

from surefoot.client.audit import records
from surefoot.core import entries as e
from surefoot.workflows.run.checkpoints import checkpoint
from tests.guard.journals import Run


class RecordedRun(Run):
    def __init__(self):
        self.entries = []
        super().__init__()

    def record(self, entry):
        super().record(entry)
        self.entries.append(entry.model_copy(update={"at": self.now}))


def test_the_granter_of_a_standing_approval_is_the_approver_even_if_only_a_checkpoint_remains():
    run = RecordedRun()
    call = run.propose()
    run.record(e.StandingApplied(call=call.id, id="sa-1", by="fay"))
    run.make(call)
    for entries in (run.entries, [e.Resumed(checkpoint=checkpoint(run.state))]):
        (record,) = records(entries)
        assert (record.approved_by, record.all_approved_by, record.standing_approval) == ("fay", ["fay"], "sa-1")
