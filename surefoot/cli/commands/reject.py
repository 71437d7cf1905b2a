from surefoot.cli.options import AskId, By, Reason, RunId, sender_name


async def reject(run: RunId, ask: AskId = None, reason: Reason = None, by: By = None) -> int:
    """Reject a call or a question, or stop a blocked run."""
    from surefoot import Client
    from surefoot.cli.report import print_receipt
    from surefoot.cli.screen import stderr
    from surefoot.cli.select_ask import confirm_ask, select_ask

    client = await Client.connect()
    if ask is None:
        ask = await confirm_ask(await select_ask(client, run, "reject"), "Reject?")
    receipt = await client.reject(run, ask, reason=reason, by=sender_name(by))
    # Scripts read the status from standard output. A person could take a lone "accepted" for an approval.
    if receipt.status == "accepted":
        stderr().say("The run has your rejection.")
    return print_receipt(receipt)
