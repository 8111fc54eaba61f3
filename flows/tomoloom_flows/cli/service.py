"""The commands for judging scans unattended: `serve` and `sign`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from tomoloom_flows.cli.options import Memory, Scheduler, nonnegative
from tomoloom_flows.startup import load_library


def serve(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Experiments with `schedule:` or `watch:`.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for all results.")] = Path("results"),
    memory: Memory = None,
    scheduler: Scheduler = None,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="The port of the Prefect server. Default: 4200, or else a free one."),
    ] = None,
    timeout: Annotated[
        float,
        typer.Option(min=0.01, max=1e6, metavar="MINUTES", help="Give up on a scan after this long without progress."),
    ] = 60,
    notify: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A file with one Apprise address on each line. Each is notified of every fail, review and error.",
        ),
    ] = None,
    min_free_percent: Annotated[
        float, typer.Option(min=0, max=100, metavar="PERCENT", help="Warn when less of the disk than this is free.")
    ] = 10,
    keep_days: Annotated[
        float | None, nonnegative("DAYS", "Remove the volumes of results older than this. Default: keep them.")
    ] = None,
    keep_passed_days: Annotated[
        float | None, nonnegative("DAYS", "Remove the volumes of passed scans older than this. 0 removes them at once.")
    ] = None,
) -> None:
    """Run experiments on arriving scans, or on a schedule.

    The service runs one scan at a time, until you stop it. It reads the experiment files at its start, so restart it
    after you edit one. A scan's result goes to DIR/NAME/SCAN. A folder that holds nothing readable is listed as
    `unknown files`, because its name may be a patient's.

    After a temporary fault, such as a full disk, a lost share or a crash, the scan is tried again in 5, 60 and 600 s,
    and other scans go on meanwhile. If it still fails, its status is `error` until the service is restarted. The same
    holds for a scan that finishes no block, iteration or case within --timeout minutes, and DIR/.tomoloom/last-hang.log
    then shows where it hung. If someone deletes a deployment or a waiting run in Prefect, the service creates it again.
    The log and the index warn you while the watched folder, the server or a recipient cannot be reached, and while the
    schedule is paused.

    DIR/index.html lists the latest 100 to 200 scans, and those of the last day that did not pass. It links to pages of
    older scans, and reloads itself after 30 idle seconds. DIR/index.csv lists all scans. Its columns are day, arrived,
    experiment, scan, folder, status, verdict, reason, doubts, notes, signed_verdict, signed_by, signed_date and
    signed_reason, followed by NAME, NAME_low and NAME_high for each value. A value that is not finite is left empty.
    `verdict` is empty unless it is also the `status`, so a scan that was replaced or ended in `error` has none.

    A notification gives the scan's name, the doubts, the reason and the path of the report. If it cannot be sent, it is
    tried again each minute for a day, also after a restart. A nearly full disk, and any other trouble that lasts five
    minutes, is reported at most once a day.

    The Prefect server and the supervising process need 350 to 400 MB in addition to --memory. The first start takes
    about 10 s to create Prefect's database. Stopping the service, even with kill -9, leaves no process behind. On
    Windows, a locked file counts as a temporary fault, and index.csv is not updated while Excel has it open.
    """
    load_library()
    from tomoloom_flows.records.retention import Retention
    from tomoloom_flows.unattended import supervisor
    from tomoloom_flows.unattended.options import ServeOptions

    options = ServeOptions(
        files=[_full(file) for file in files],
        out=_full(out),
        memory=memory,
        scheduler=scheduler,
        timeout=timeout,
        notify=_full(notify) if notify else None,
        least_free_percent=min_free_percent,
        retention=Retention(keep_days, keep_passed_days),
    )
    raise typer.Exit(supervisor.serve(options, port))


class Settlement(StrEnum):
    PASS = "pass"
    FAIL = "fail"


def sign(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A result folder whose verdict is `review`.")],
    verdict: Annotated[Settlement, typer.Argument(metavar="pass|fail", help="What you have decided.")],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="The reason for your decision.")],
    by: Annotated[str | None, typer.Option(metavar="NAME", help="Who decided. Default: your account's name.")] = None,
) -> None:
    """Record your decision on a `review`. The report and the index then show who decided, when and why.

    The verdict stays `review`, and the signature is shown beside it. To correct a signature, sign again: all are kept
    in the folder's signatures.jsonl, and the last one counts. Signatures remain when old volumes are removed and when
    the same run is repeated, but they do not carry over to a different result. They prove nothing, because anyone who
    can write to the folder can sign under any name.
    """
    load_library()
    from tomoloom_flows.records.signing import settle

    signature = settle(_full(folder), verdict.value, by, reason)
    print(f"Signed as {signature.verdict} by {signature.by}, {signature.date}.")


def _full(path: Path) -> Path:
    return path.expanduser().absolute()
