"""`vqa-cl audit`: list the training answers that are most likely wrong."""

import time

from vqa_cl import console
from vqa_cl.cli.commands import AuditConfig
from vqa_cl.cli.jobs import Job
from vqa_cl.cli.judging import folder_for, workspace_for
from vqa_cl.pipeline.audit import audit
from vqa_cl.pipeline.candidates import read_candidates, with_leaks
from vqa_cl.reporting import terminal
from vqa_cl.reporting.suspects import PAGE, PROBLEMS_FILE, SUSPECTS_FILE, Findings


def work(job: Job[AuditConfig]) -> None:
    """Judge the training rows, write the lists and the page, and say how far to trust them."""
    started = time.perf_counter()
    config = job.settings
    folder = folder_for(job, "audit")
    folder.require_free([SUSPECTS_FILE, PROBLEMS_FILE, PAGE])
    workspace = workspace_for(config)
    candidates = read_candidates(config, with_leaks(config.dataset), workspace, every_turn=True)
    found = audit(candidates, config.plant, config.show, config, workspace)

    findings = Findings(found)
    folder.write(SUSPECTS_FILE, findings.write_suspects)
    folder.write(PROBLEMS_FILE, findings.write_problems)
    folder.write_text(PAGE, findings.page(config.show))
    for line in ("", *findings.summary(), "", findings.trust()):
        console.say(line)
    console.say(
        f"This command took {time.perf_counter() - started:.0f} s. The judge's work cost "
        f"{found.seconds:.0f} s, now or when it was cached."
    )
    terminal.show_closing(folder.written)
