"""What Prefect's UI shows of a finished run."""

from textwrap import indent
from typing import Any

from prefect import get_run_logger
from prefect.artifacts import create_image_artifact, create_markdown_artifact
from prefect.states import Completed, State

from tomoloom.base.text import number, printable
from tomoloom.report.pictures import data_url
from tomoloom_flows.orchestration.job import Finished, current_flow_run, update_flow_run


def publish(finished: Finished) -> State[Any]:
    """Gives the run's last state. It is named after the verdict, which is also a tag, so the list of runs shows it."""
    summary = finished.summary
    verdict = summary["verdict"]
    reason = printable(summary["reason"] or "No step gives a verdict")
    create_markdown_artifact(_markdown(finished), key="verdict", description=verdict or "No verdict")
    if finished.picture:
        create_image_artifact(data_url(finished.picture), key="slice", description="The central slice")
    get_run_logger().info(f"Verdict: {verdict or 'none'}. {reason}. Report: {printable(str(finished.report))}")
    if not verdict:
        return Completed(message=reason, data=summary)
    other_tags = set(current_flow_run().tags) - {"pass", "fail", "review"}  # of an earlier attempt
    update_flow_run(tags=[*other_tags, verdict])
    return Completed(name=verdict.capitalize(), message=reason, data=summary)


def _markdown(finished: Finished) -> str:
    summary = finished.summary
    values = [f"{name} = {number(item['value'])}" for name, item in summary["values"].items()]
    lines = [*filter(None, [summary["reason"]]), *summary["notes"], "", *values, "", str(finished.report)]
    as_code = indent(printable("\n".join(lines)), "    ")  # so that users' text is not taken for Markdown
    return f"## {summary['verdict'] or 'No verdict'}\n\n[Open the report]({finished.report_url})\n\n{as_code}"
