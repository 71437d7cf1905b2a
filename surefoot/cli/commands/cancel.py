from surefoot.cli.options import By, Reason, RunId, sender_name


async def cancel(run: RunId, reason: Reason = None, by: By = None) -> int:
    """Stop a run. A write in progress finishes first."""
    from surefoot import Client
    from surefoot.cli.report import print_receipt

    return print_receipt(await (await Client.connect()).cancel(run, reason=reason, by=sender_name(by)))
