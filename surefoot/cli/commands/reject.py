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
    # A person could mistake "accepted" for an approval. This line goes to stderr, because scripts read stdout.
    if receipt.status == "accepted":
        stderr().say("Your rejection was recorded.")
    return print_receipt(receipt)
