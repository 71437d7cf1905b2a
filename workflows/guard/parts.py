"""The guard's parts for one run, connected to each other."""

from collections.abc import Sequence

from surefoot.core.state import GuardState
from surefoot.workflows.guard.activities import Activities
from surefoot.workflows.guard.asks import Asks
from surefoot.workflows.guard.authorizer import CallAuthorizer
from surefoot.workflows.guard.claims import Claims
from surefoot.workflows.guard.controls import Controls
from surefoot.workflows.guard.gate import WriteRule
from surefoot.workflows.guard.intake import Intake
from surefoot.workflows.guard.journal import Journal
from surefoot.workflows.guard.reads import Reads
from surefoot.workflows.guard.reconciler import Reconciler
from surefoot.workflows.guard.reply_wait import ReplyWait
from surefoot.workflows.guard.standing import StandingApprovals
from surefoot.workflows.guard.writes import Writes


class GuardParts:
    def __init__(
        self, journal: Journal, asks: Asks, write_rules: Sequence[WriteRule], spec_overrides: dict[str, object]
    ) -> None:
        self.journal = journal
        self.state: GuardState = journal.state
        self.asks = asks
        self.activities = Activities(journal)
        shared = journal, self.state, self.activities
        self.intake = Intake(*shared, spec_overrides)
        self.claims = Claims(*shared)
        self.controls = Controls(*shared)
        self.reconciler = Reconciler(*shared, asks)
        self.standing = StandingApprovals(*shared)
        self.authorizer = CallAuthorizer(*shared, asks, self.intake, self.standing, write_rules)
        self.reads = Reads(*shared, self.authorizer)
        self.writes = Writes(
            *shared, self.authorizer, self.reconciler, self.claims, self.reads, self.controls, ReplyWait(self.state)
        )
